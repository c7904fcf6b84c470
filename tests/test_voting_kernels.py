"""Smith et al.'s equations, written naively, against the compiled steps."""

from dataclasses import replace

import numpy as np
import pytest

from facelm.core.geometry import face_size
from facelm.core.schemes import mean_shape
from facelm.core.settings import SearchSettings, WeightSettings
from facelm.features.retrieval import Query, retrieve_exemplars
from facelm.io import artifacts
from facelm.io.toml import load_scheme
from facelm.methods.voting.consensus import RESPONSE_FLOOR, consensus_of_exemplars, score_hypotheses, strongest_peaks
from facelm.methods.voting.joint_fit import fit_jointly
from facelm.methods.voting.localize import cast_votes
from facelm.methods.voting.weights import exemplar_weights, neighbour_table


@pytest.fixture(scope="module")
def exemplars(database):
    return artifacts.load(database)[1]


@pytest.fixture(scope="module")
def store(weights):
    return artifacts.load(weights)[1]


def features(index, exemplar):
    words, places = index.features(exemplar)
    return words, places @ [1, 1j]


def query_of(index, exemplar):
    return Query.of(*index.features(exemplar), len(index.rarity))


def bumps(points, height=1.0):
    nodes = np.arange(50) + 1j * np.arange(50)[:, None]
    return (height * np.exp(-(abs(nodes - points[:, None, None]) ** 2) / 4)).astype(np.float32)


def test_centre_votes(exemplars):
    index = exemplars.index
    (words, places), top = features(index, 0), retrieve_exemplars(query_of(index, 0), index, 1000, 4)
    assert (top.exemplars[0], *top.shifts[0]) in [(0, x, y) for x in (0, index.tolerance) for y in (0, index.tolerance)]
    for exemplar, score in zip(top.exemplars, top.scores):
        (other_words, other_places), votes = features(index, exemplar), np.zeros((34, 34))
        for own, other in np.argwhere(words[:, None] == other_words):
            shift, word = (places[own] - other_places[other]) / index.tolerance + 16.0001 * (1 + 1j), words[own]
            vote = index.rarity[word] / ((words == word).sum() * (other_words == word).sum())
            votes[int(shift.imag) : int(shift.imag) + 2, int(shift.real) : int(shift.real) + 2] += vote
        assert score == pytest.approx(votes.max() / index.norms[exemplar], rel=0.02)


def test_the_shortlist_is_the_best_by_bag_of_words(exemplars):
    index = exemplars.index
    shared = [
        index.rarity[np.intersect1d(index.features(0)[0], index.features(other)[0])].sum()
        for other in range(len(index))
    ]
    assert set(retrieve_exemplars(query_of(index, 0), index, 5, 5).exemplars) == set(
        np.argsort(-(shared / index.norms))[:5]
    )


def test_weights_follow_equations_1_to_4_and_skip_missing_landmarks(exemplars):
    labelled = exemplars.labelled.copy()
    labelled[1::2, 30] = labelled[0, 8] = False
    exemplars, settings = replace(exemplars, labelled=labelled), WeightSettings(neighbours=1000, shortlist=1000)
    (words, places), shape = features(exemplars.index, 0), exemplars.shapes[0]
    size, (correct, cast) = face_size(shape), np.zeros((2, len(words), 68))
    for neighbour in np.flatnonzero(exemplars.origins != exemplars.origins[0]):
        other_words, other_places = features(exemplars.index, neighbour)
        for own, other in np.argwhere(words[:, None] == other_words):
            vote = places[own] + exemplars.shapes[neighbour] - other_places[other]
            correct[own] += labelled[neighbour] * np.exp(-(abs(vote - shape) ** 2) / (2 * (0.03 * size) ** 2))
            cast[own] += labelled[neighbour]
    expected = (
        np.exp(-(abs(places[:, None] - shape) ** 2) / (2 * (0.08 * size) ** 2)) * correct / (cast + 1) * labelled[0]
    )
    assert expected.max() > 0.3
    assert np.allclose(exemplar_weights(exemplars, neighbour_table(exemplars), 0, settings), expected, atol=1e-3)


def test_the_store_keeps_each_weight_above_the_limit(exemplars, store):
    dense, (x, y) = (
        exemplar_weights(exemplars, neighbour_table(exemplars), 3, WeightSettings()),
        exemplars.index.features(3)[1].T,
    )
    expected = np.where(dense >= WeightSettings().smallest_weight, dense, 0)
    assert np.allclose(store.weight_planes(3)[:, y, x].T, expected, atol=0.51 / 255)
    assert len(store.index.features(3)[0]) == expected.any(1).sum()


@pytest.mark.parametrize(("scale", "agreement"), [(1.0, 100), (1.2, 0.15)])
def test_landmark_votes(store, scale, agreement):
    query, nodes = query_of(store.index, 0), store.sampler.node_count
    top = retrieve_exemplars(query, store.index, 1000, 3)
    (words, places), expected = features(store.index, 0), np.zeros((68, nodes, nodes))
    for exemplar, shift in zip(top.exemplars, top.shifts @ [1, 1j]):
        (other_words, other_places), planes = features(store.index, exemplar), store.weight_planes(exemplar)
        for own, other in np.argwhere(words[:, None] == other_words):
            source = other_places[other]
            if abs(places[own] - source - shift) > agreement * store.sampler.face_nodes:
                continue
            for landmark in np.flatnonzero(weights := planes[:, int(source.imag), int(source.real)]):
                vote = places[own] + scale * (store.shapes[exemplar, landmark] - source)
                if min(vote.real, vote.imag) >= 3 and max(vote.real, vote.imag) < nodes - 4:
                    x, y = ((1 - abs(np.arange(nodes) - at)).clip(0) for at in (vote.real, vote.imag))
                    expected[landmark] += weights[landmark] * np.outer(y, x)
    assert expected.max() > 1
    assert np.allclose(
        cast_votes(query, top, store, SearchSettings(agreement=agreement), scale, nodes), expected, atol=2e-3
    )


def test_peaks_are_found_between_nodes():
    first, second = np.array([10.3 + 20.6j]), np.array([30 + 8j])
    maps = bumps(first) + bumps(second, 0.7)
    assert np.allclose(strongest_peaks(maps, maps.max((1, 2)))[0], [*first, *second], atol=0.06)


def test_hypotheses_score_their_floored_log_responses():
    rng = np.random.default_rng(0)
    maps, places = rng.random((200, 9, 9), np.float32), rng.integers(9, size=(5, 200, 2))
    responses = maps[np.arange(200), places[..., 1], places[..., 0]] / maps.max((1, 2))
    scores = score_hypotheses(maps, maps.max((1, 2)), (places @ [1, 1j] + 0.3).astype(np.complex64))
    assert np.allclose(scores, np.log(responses + RESPONSE_FLOOR).sum(1), atol=1e-3)


@pytest.mark.parametrize("stray", [0, 8, 30, 36, 57])
def test_consensus_overrules_a_stray_peak(stray):
    rng, mean = np.random.default_rng(stray), mean_shape(load_scheme("ibug68"))
    stretches, noise = rng.normal(0, 0.025, (48, 1, 2)) @ [1, 1j], rng.normal(0, 0.005, (48, 68, 2)) @ [1, 1j]
    shapes = (32 * (mean + stretches * mean.conj() + noise) + 24.5 + 24.5j).astype(np.complex64)
    truth = 0.9 * shapes[0] + 2.4 + 1.3j
    maps = bumps(np.where(np.arange(68) == stray, 5 + 5j, truth))
    shape = consensus_of_exemplars(maps, maps.max((1, 2)), shapes, 32, SearchSettings(), rng)
    assert abs(shape - truth).max() < 0.6


def test_a_joint_fit_moves_a_point_along_its_ridge_to_where_the_others_say():
    rng, grid = np.random.default_rng(0), np.arange(60) + 1j * np.arange(60)[:, None]
    truth = np.array([15 + 15j, 45 + 15j, 30 + 30j, 20 + 45j, 40 + 45j, 30 + 50j])
    maps = np.exp(-0.5 * abs(grid - truth[:, None, None]) ** 2)
    maps[5] = np.exp(-0.5 * (grid.imag - 50) ** 2)  # It says how low the last point is, but not where along the jaw.
    exemplars = truth + rng.normal(0, 0.2, (20, 6, 2)) @ [1, 1j]
    fitted = fit_jointly(truth + [0, 0, 0, 0, 0, 3], maps, maps.max((1, 2)), exemplars, 40)
    assert abs(fitted - truth).max() < 0.5
