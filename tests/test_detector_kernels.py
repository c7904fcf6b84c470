import numpy as np
from scipy import ndimage
from scipy.special import expit

from facelm.core.geometry import Frame
from facelm.core.picture import Picture
from facelm.methods.detect.proposals import VIEW_ROLLS, VIEWS, WINDOW, Candidates, VoteTables, level_peaks
from facelm.methods.detect.scenes import Scene
from facelm.methods.detect.train_votes import _adagrad
from facelm.methods.network.detector import _outdone_by_a_member, _steps

RNG = np.random.default_rng(0)
PLACES = np.arange(WINDOW**2)


def test_proposals_are_the_positive_peaks_of_the_summed_votes():
    words, votes = (
        RNG.integers(50, size=(25, 31), dtype=np.uint16),
        RNG.integers(-99, 99, (50, WINDOW**2, VIEWS), np.int8),
    )
    offsets = RNG.normal(-900, 9, VIEWS).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(words, (WINDOW, WINDOW)).reshape(16, 22, -1)
    sums = votes[windows, PLACES].sum(2) + offsets
    expected = (sums.max(2) == ndimage.maximum_filter(sums.max(2), 3)) & (sums.max(2) > 0)
    peaks, found = level_peaks(words, Frame(0j, 1), VoteTables(None, votes, offsets))
    assert len(peaks) > 5 and np.array_equal(peaks, np.argwhere(expected))
    assert np.allclose(found.scores, sums.max(2)[expected], atol=0.01)
    assert np.allclose(np.angle(found.axes, deg=True), VIEW_ROLLS[sums.argmax(2)[expected]])


def test_adagrad_follows_the_logistic_gradient():
    windows, targets = (
        RNG.integers(5, size=(6, WINDOW, WINDOW), dtype=np.uint16),
        RNG.integers(-1, 2, (6, VIEWS), np.int8),
    )
    votes, offsets = np.zeros((5, WINDOW**2, VIEWS), np.float32), np.full(VIEWS, -1, np.float32)
    expected, squares = np.zeros(votes.shape), np.ones(votes.shape)
    for words, target in zip(windows.reshape(6, -1), targets):
        step = target * expit(-target * (expected[words, PLACES].sum(0) + offsets))
        squares[words, PLACES] += step**2
        expected[words, PLACES] += 0.04 * step / np.sqrt(squares[words, PLACES])
    _adagrad(windows, targets, np.arange(6), offsets, 0.04, votes, np.ones_like(votes))
    assert np.allclose(votes, expected, atol=1e-4)


def test_only_a_surviving_candidate_of_similar_size_suppresses():
    found = Candidates(np.array([0, 30, 60, 0j]), np.array([100, 100, 100, 20j]), np.array([4, 3, 2, 1]))
    assert found.distinct(0.4, 2).scores.tolist() == [4, 2, 1]


def test_what_may_be_an_unlabelled_face_is_no_negative():
    on_it, its_eye, elsewhere = (5j, 100), (20 - 30j, 25), (200, 90)
    found = Candidates(*np.transpose([on_it, its_eye, elsewhere]), np.zeros(3))
    assert Scene(None, 30, Frame(0j, 100)).negatives(found).tolist() == [False, True, False]
    assert Scene(None, 30, Frame(0j, 100)).negatives(found, cleared=True).tolist() == [False, True, True]


def test_a_place_is_outdone_only_by_a_surer_and_much_smaller_face_within_it():
    places = {
        "a group": (0j, 300, 3, 15),
        "its member": (100j, 100, 18, 0),
        "a face with a smaller one at its cheek": (1000, 300, 20, 0),
        "that one": (1150, 100, 18, 0),
        "a face with its like beside it": (2000, 100, 6, 0),
        "its like": (2055, 90, 18, 0),
        "a face with a small one far off": (3000, 300, 6, 0),
        "the far one": (3300, 100, 18, 0),
    }
    centres, sizes, scores, margins = np.array(list(places.values())).T
    assert _outdone_by_a_member(Candidates(centres, sizes, scores.real)).tolist() == margins.real.tolist()


def test_a_face_that_fills_a_photo_of_any_size_is_well_within_the_proposers_range():
    for side in range(16, 5000, 7):
        for finest in (1, 2, 5.3):
            assert side / max(_steps(Picture.absent(2 * side, side), finest)) < 51
