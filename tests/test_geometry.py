import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facelm.core.geometry import Frame, aligned, face_size, fit_similarity, procrustes_mean, rotation
from facelm.core.head import Head
from facelm.core.picture import Picture
from facelm.core.schemes import mean_shape
from facelm.io.toml import builtin_schemes
from facelm.methods.gibbs.train_model import assign_poses

SCHEME = builtin_schemes()["ibug68"]
MEAN = mean_shape(SCHEME)
frames = st.builds(
    Frame, st.complex_numbers(max_magnitude=1000), st.complex_numbers(min_magnitude=1, max_magnitude=500)
)


@given(frames)
def test_a_similarity_is_recovered_despite_missing_points(frame):
    target = frame.to_image(MEAN)
    target[::3] = np.nan
    assert np.allclose(np.ravel(fit_similarity(MEAN, target)), frame)


@given(frames)
def test_alignment_undoes_any_similarity(frame):
    assert np.allclose(aligned(frame.to_image(MEAN), MEAN), MEAN, atol=1e-3)


def test_the_procrustes_mean_has_unit_size_and_the_common_shape():
    mean = procrustes_mean(np.array([MEAN * size * rotation(turn) + size for size, turn in ((50, -20), (200, 20))]))
    assert face_size(mean) == pytest.approx(1)
    assert np.allclose(mean, MEAN, atol=2e-3)


@pytest.mark.parametrize("name", ["ibug68", "imm58"])
def test_mirror_maps_fit_the_mean_shapes(name):
    scheme = builtin_schemes()[name]
    assert np.allclose(-mean_shape(scheme)[scheme.mirror_order].conj(), mean_shape(scheme), atol=2e-3)


def test_a_profile_is_completed_and_its_far_side_hidden():
    head = Head.of(SCHEME)
    profile = 100 * head.views[-1] + 50
    completed = head.complete(np.where(head.hidden[-1], np.nan, profile))
    assert np.allclose(completed, profile, atol=1)
    assert head.visible(completed)[[0, 36, 30]].all() and not head.visible(completed)[[16, 45]].any()
    assert head.visible(MEAN).all()


def test_poses_come_from_shapes_and_rare_ones_are_merged():
    head = Head.of(SCHEME)
    left, ahead, right = (head.views[head.yaws == yaw] for yaw in (-35, 0, 35))
    groups = assign_poses(np.concatenate([right] * 10 + [ahead] * 10 + [left] * 10), MEAN, 3)
    assert [group[0] for group in groups] == [20, 10, 0]
    assert list(map(len, assign_poses(np.concatenate([right] * 2 + [ahead] * 10 + [left] * 10), MEAN, 3))) == [10, 12]


@pytest.mark.parametrize("step", [0.5, 1, 3, 8])
def test_crops_sample_the_place_that_their_grid_names(step):
    ramp = Picture.of(np.tile(np.arange(256, dtype=np.float32), (256, 1)))
    grid = Frame(100 + 90j, step * rotation(30))
    assert ramp.crop(grid, 5, 5)[2, 3] == pytest.approx(grid.to_image(3 + 2j).real, abs=0.2)
    mirrored = Frame(-100 + 90j, grid.axis)
    assert ramp.mirrored().crop(mirrored, 5, 5)[2, 3] == pytest.approx(-mirrored.to_image(3 + 2j).real, abs=0.2)


@pytest.mark.parametrize("seed", range(30))
def test_a_small_crop_is_the_same_whether_or_not_the_whole_photo_was_reduced(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (901, 1203), np.uint8)
    alone, whole = Picture.of(pixels), Picture.of(pixels)
    grid = Frame(complex(rng.choice((0, 600, 1200)), rng.choice((0, 450, 900))), complex(*rng.normal(0, 4, 2)))
    whole.level(2 * abs(grid.axis))
    if seed % 2:
        alone, whole, grid = alone.mirrored(), whole.mirrored(), Frame(-grid.centre.conjugate(), grid.axis)
    for side in (60, 20, 14, 70, 20):  # Some lie within the one before, and some reach beyond it.
        grid = grid.then(Frame(complex(*rng.uniform(-5, 20, 2)), 1))
        for own, width, height in ((grid, side, 14), (grid.then(Frame(2 + 2j, 2)), side // 4, 4)):
            assert abs(alone.crop(own, width, height).astype(int) - whole.crop(own, width, height)).max() <= 1
