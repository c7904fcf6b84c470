"""Exemplar feature weights (Smith et al. 2014, sections 3.7 and 3.8)."""

from dataclasses import dataclass

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, face_size
from facelm.core.settings import WeightSettings
from facelm.features.retrieval import ExemplarIndex, Query, matching_features, retrieve_exemplars
from facelm.methods.voting.database import Database, Sampler
from facelm.runtime import simd
from facelm.runtime.jit import kernel
from facelm.runtime.threads import parallel

_LANES = 8


@dataclass(frozen=True)
class WeightStore:
    """All that voting needs. It holds no pixels, and only the features that have a weight."""

    sampler: Sampler
    index: ExemplarIndex
    shapes: Array  # (E, L) in nodes
    weight_starts: Array  # (F + 1,) Feature f has the entries from weight_starts[f] to weight_starts[f + 1].
    landmarks: Array  # Each entry's landmark...
    weights: Array  # ...and its weight, in 255ths.

    def weight_planes(self, exemplar: int) -> Array:
        """(L, nodes, nodes): an exemplar's weights, at its features' places."""
        starts = self.weight_starts[self.index.starts[exemplar] : self.index.starts[exemplar + 1] + 1].astype(int)
        x, y = self.index.features(exemplar)[1].repeat(np.diff(starts), axis=0).T
        planes = np.zeros((self.shapes.shape[1], self.sampler.node_count, self.sampler.node_count), np.float32)
        planes[self.landmarks[starts[0] : starts[-1]], y, x] = self.weights[starts[0] : starts[-1]] / 255
        return planes


def train_weights(database: Database, settings: WeightSettings) -> WeightStore:
    """One exemplar's weights are dense at a time; the rest are already sparse."""
    index, neighbours = database.index, neighbour_table(database)
    landmark_type = np.min_scalar_type(database.shapes.shape[1] - 1)

    def sparse_weights(exemplar: int) -> tuple[Array, ...]:
        dense = exemplar_weights(database, neighbours, exemplar, settings)
        features, landmarks = np.nonzero(dense >= max(settings.smallest_weight, 0.5 / 255))
        kept, counts = np.unique(features, return_counts=True)
        words, places = index.features(exemplar)
        weights = np.round(255 * dense[features, landmarks]).astype(np.uint8)
        return words[kept], places[kept], counts.astype(np.uint16), landmarks.astype(landmark_type), weights

    words, places, counts, landmarks, weights = zip(*parallel(sparse_weights, range(len(index)), "weighting"))
    if not any(map(len, weights)):
        raise FacelmError("no feature earned a weight; the database needs more faces, and different ones")
    return WeightStore(
        sampler=database.sampler,
        index=ExemplarIndex.build(words, places, len(index.rarity), index.tolerance),
        shapes=database.shapes,
        weight_starts=np.concatenate([np.zeros(1, np.uint16), *counts]).cumsum(dtype=np.uint32),
        landmarks=np.concatenate(landmarks),
        weights=np.concatenate(weights),
    )


def neighbour_table(database: Database) -> Array:
    """(E, 3, L padded to whole vectors): each exemplar's x, y and whether the point is labelled."""
    table = np.stack([database.shapes.real, database.shapes.imag, database.labelled], axis=1).astype(np.float32)
    return np.ascontiguousarray(np.pad(table, ((0, 0), (0, 0), (0, -table.shape[2] % _LANES))))


def exemplar_weights(database: Database, table: Array, exemplar: int, settings: WeightSettings) -> Array:
    """Eq. 4 for each feature and landmark of one exemplar: (F, L)."""
    index, shape = database.index, database.shapes[exemplar]
    words, places = index.features(exemplar)
    query = Query.of(words, places, len(index.rarity))
    copies = np.flatnonzero(database.origins == database.origins[exemplar])
    neighbours = retrieve_exemplars(query, index, settings.shortlist, settings.neighbours, copies).exemplars
    size = face_size(shape)
    correct, cast = np.zeros((2, len(words), table.shape[2]), np.float32)
    features = index.starts, index.words, index.places
    _count_votes(
        places,
        query.first,
        query.following,
        *features,
        table,
        exemplar,
        neighbours,
        settings.sigma_geometric * size,
        correct,
        cast,
    )
    # Eq. 1, with N + 1 so that a rare word is not trusted for one lucky match.
    probability = (correct / (cast + 1))[:, : len(shape)]
    distances = abs(places.astype(np.float32).view(np.complex64) - shape) / np.float32(settings.sigma_spatial * size)
    return np.exp(-0.5 * distances.clip(max=10) ** 2) * probability * database.labelled[exemplar]  # Eq. 3 and 4


@kernel
def _count_votes(
    own_places: Array, first: Array, following: Array, starts: Array, words: Array, places: Array,
    table: Array, exemplar: int, neighbours: Array, sigma: float, correct: Array, cast: Array,
) -> None:  # fmt: skip
    """Eq. 1's sum of Ψ, and its N. A neighbour casts no vote for a landmark that it lacks."""
    width, falloff = table.shape[2], -0.5 / sigma**2
    found, own = np.empty(1 << 16, np.uint32), table[exemplar]
    for neighbour in neighbours:
        other = table[neighbour]
        for feature in found[: matching_features(first, words, starts[neighbour], starts[neighbour + 1], found)]:
            match = first[words[feature]]
            while match >= 0:
                shift_x = np.float32(own_places[match, 0]) - np.float32(places[feature, 0])
                shift_y = np.float32(own_places[match, 1]) - np.float32(places[feature, 1])
                for lane in range(0, width, _LANES):
                    miss_x = simd.load(other, lane, _LANES) + shift_x - simd.load(own, lane, _LANES)
                    miss_y = simd.load(other, width + lane, _LANES) + shift_y - simd.load(own, width + lane, _LANES)
                    labelled, at = simd.load(other, 2 * width + lane, _LANES), match * width + lane
                    agreement = simd.exp((miss_x * miss_x + miss_y * miss_y) * falloff)
                    simd.store(correct, at, simd.load(correct, at, _LANES) + agreement * labelled)
                    simd.store(cast, at, simd.load(cast, at, _LANES) + labelled)
                match = following[match]
