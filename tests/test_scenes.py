"""That what the network detector is shown agrees with what it is told."""

import cv2
import numpy as np
import pytest

import facelm
from facelm.core.geometry import Frame
from facelm.core.picture import Picture
from facelm.methods.network import scenes
from facelm.methods.network.scenes import Scene, SceneSampler
from facelm.training.faces import FaceSet

CENTRES = np.array([120 + 100j, 330 + 260j, 500 + 120j])


@pytest.fixture
def dotted():
    """Each face is a red disc on blue."""
    pixels = np.full((400, 640, 3), (0, 0, 255), np.uint8)
    for centre in CENTRES:
        cv2.circle(pixels, (int(centre.real), int(centre.imag)), 20, (255, 0, 0), -1)
    return Scene(Picture.of(pixels), Frame(CENTRES, np.full(3, 40 + 0j)), np.ones(3, bool), np.ones(3, bool))


@pytest.fixture
def samples_of(monkeypatch, dotted):
    monkeypatch.setattr(scenes, "exposed", lambda pixels, _: pixels)
    monkeypatch.setattr(scenes, "_EDGE_SHARE", 0)
    sampler = SceneSampler(FaceSet(facelm.load_scheme("ibug68"), []), [dotted])

    def draw(kind):
        monkeypatch.setattr(scenes, "_KINDS", {kind: 1})
        return sampler, [sampler.sample(np.random.default_rng(seed)) for seed in range(40)]

    return draw


@pytest.mark.parametrize("kind", ["boxed", "mosaic"])
def test_a_samples_faces_lie_where_its_pixels_show_them(samples_of, kind):
    colours = [
        sample.pixels[round(centre.imag), round(centre.real)]
        for sample in samples_of(kind)[1]
        for centre in sample.faces.centre[sample.clear]
        if min(centre.real, centre.imag) >= 0 and max(centre.real, centre.imag) < scenes.SIDE - 1
    ]
    assert len(colours) >= 40 and all(red > blue for red, _, blue in colours)


def test_a_mistake_in_a_mosaic_is_remembered_at_its_place_in_the_photo(samples_of):
    sampler, samples = samples_of("mosaic")
    for sample in samples:
        for centre in sample.faces.centre[sample.clear]:
            sampler.remember(sample, centre + (0.5 + 0.5j), np.random.default_rng(0))
    assert len(sampler._mistakes) > 100
    assert all(abs(view.centre - CENTRES).min() < abs(view.step) for view in sampler._mistakes)


def test_a_whole_photo_from_afar_is_taught_as_no_face(samples_of):
    without_faces = [sample.pixels for sample in samples_of("afar")[1] if not len(sample.clear)]
    assert without_faces and all((pixels == scenes.BORDER_LEVEL).all(2).any() for pixels in without_faces)
