"""Top exemplar retrieval (Smith et al. 2014, section 3.3), shared by voting and detection.

Places are in nodes of the word grid. Exemplars and queries are cut so that a face has the same size in both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facelm.core.geometry import Array
from facelm.runtime import simd
from facelm.runtime.jit import inlined, kernel

_SHIFT_BINS = 32


@dataclass(frozen=True)
class ExemplarIndex:
    """Each exemplar's features, and the inverted index from words to the exemplars that have them."""

    starts: Array  # (E + 1,) Exemplar e has the features from starts[e] to starts[e + 1].
    words: Array  # (F,) uint16
    places: Array  # (F, 2) uint8: x, y
    repeats: Array  # (F,) uint8: how often the feature's word occurs in its exemplar.
    posting_starts: Array  # (V + 1,)
    postings: Array  # Exemplar numbers, word after word.
    rarity: Array  # (V,) idf²
    norms: Array  # (E,) Lengths of the exemplars' bags of words.
    tolerance: float  # Half the width of the window in which centre votes agree.

    def __len__(self) -> int:
        return len(self.norms)

    @classmethod
    def build(cls, words: Sequence[Array], places: Sequence[Array], size: int, tolerance: float) -> ExemplarIndex:
        bags = [np.unique(own, return_inverse=True, return_counts=True) for own in words]
        different = np.concatenate([bag[0] for bag in bags])
        numbers = np.arange(len(bags), dtype=np.uint16 if len(bags) <= 65_536 else np.uint32)
        counts = np.bincount(different, minlength=size)
        rarity = (np.log((len(bags) + 1) / counts.clip(1)) ** 2).astype(np.float32)
        return cls(
            starts=np.cumsum([0, *map(len, words)]),
            words=np.concatenate(words),
            places=np.concatenate(places),
            repeats=np.concatenate([count.clip(max=255).astype(np.uint8)[inverse] for _, inverse, count in bags]),
            posting_starts=np.cumsum([0, *counts]),
            postings=numbers.repeat([len(bag[0]) for bag in bags])[different.argsort(kind="stable")],
            rarity=rarity,
            norms=np.sqrt([rarity[bag[0]].sum() + 1e-6 for bag in bags]).astype(np.float32),
            tolerance=tolerance,
        )

    def features(self, exemplar: int) -> tuple[Array, Array]:
        own = slice(self.starts[exemplar], self.starts[exemplar + 1])
        return self.words[own], self.places[own]


class Query(NamedTuple):
    """A face's features, chained by word."""

    words: Array
    places: Array  # (N, 2) uint8
    counts: Array  # (V,) Features that have each word.
    first: Array  # (V,) One of them, or -1.
    following: Array  # (N,) The next feature with the same word, or -1.

    @classmethod
    def of(cls, words: Array, places: Array, size: int) -> Query:
        query = cls(
            words, places, np.zeros(size, np.int32), np.full(size, -1, np.int32), np.empty(len(words), np.int32)
        )
        _chain(words, query.counts, query.first, query.following)
        return query


class Retrieved(NamedTuple):
    """Exemplars, best first."""

    exemplars: Array
    scores: Array
    shifts: Array  # (K, 2) From each exemplar's centre to the peak of its centre votes.


def grid_places(words: Array) -> Array:
    """(N, 2) x and y of a word map's entries."""
    return np.ascontiguousarray(np.indices(words.shape, np.uint8)[::-1].reshape(2, -1).T)


def retrieve_exemplars(
    query: Query, index: ExemplarIndex, shortlist: int, top: int, barred: Array | None = None
) -> Retrieved:
    """Shortlist by bag of words, then rank by the peak of each exemplar's votes for the face's centre."""
    similarity = np.zeros(len(index), np.float32)
    _bag_of_words(query.counts, index.posting_starts, index.postings, index.rarity, similarity)
    similarity /= index.norms
    if barred is not None:
        similarity[barred] = -1
        shortlist = min(shortlist, len(index) - len(barred))
    listed = np.sort(np.argpartition(-similarity, min(shortlist, len(index) - 1))[:shortlist])
    scores, shifts = np.zeros(len(listed), np.float32), np.zeros((len(listed), 2), np.float32)
    features = index.starts, index.words, index.places, index.repeats
    _vote_for_centres(*query[1:], *features, index.rarity, index.tolerance, listed, scores, shifts)
    scores /= index.norms[listed]
    best = np.argsort(-scores, kind="stable")[:top]
    return Retrieved(listed[best], scores[best], shifts[best])


@kernel
def matching_features(first: Array, words: Array, start: int, stop: int, found: Array) -> int:
    """List an exemplar's features whose words the query has, without a branch to mispredict. Returns how many."""
    count = np.uint64(0)
    for feature in range(np.uint64(start), np.uint64(stop)):
        found[count] = feature
        count += np.uint64(first[words[feature]] >= 0)
    return int(count)


@kernel
def _chain(words: Array, counts: Array, first: Array, following: Array) -> None:
    for feature in range(len(words)):
        word = words[feature]
        following[feature], first[word] = first[word], feature
        counts[word] += 1


@kernel
def _bag_of_words(counts: Array, posting_starts: Array, postings: Array, rarity: Array, similarity: Array) -> None:
    for word in range(len(counts)):
        if counts[word]:
            for posting in range(np.uint64(posting_starts[word]), np.uint64(posting_starts[word + 1])):
                similarity[postings[posting]] += rarity[word]


@kernel
def _vote_for_centres(
    query_places: Array, counts: Array, first: Array, following: Array,
    starts: Array, words: Array, places: Array, repeats: Array, rarity: Array, tolerance: float,
    listed: Array, scores: Array, shifts: Array,
) -> None:  # fmt: skip
    """A match votes idf² / (count in the query × count in the exemplar) for its shift."""
    votes, found = np.zeros(_SHIFT_BINS**2, np.float32), np.empty(1 << 16, np.uint32)
    per_node, middle, last = np.float32(1 / tolerance), np.float32(_SHIFT_BINS / 2), np.float32(_SHIFT_BINS - 1)
    for rank in range(len(listed)):
        votes[:] = 0
        for feature in found[: matching_features(first, words, starts[listed[rank]], starts[listed[rank] + 1], found)]:
            word = words[feature]
            vote, match = rarity[word] / np.float32(counts[word] * repeats[feature]), first[word]
            while match >= 0:
                x = (np.float32(query_places[match, 0]) - np.float32(places[feature, 0])) * per_node + middle
                y = (np.float32(query_places[match, 1]) - np.float32(places[feature, 1])) * per_node + middle
                if min(x, y) >= 1 and max(x, y) < last:
                    votes[np.uint32(y) * _SHIFT_BINS + np.uint32(x)] += vote
                match = following[match]
        scores[rank], row, column = _best_block(votes)
        shifts[rank, 0], shifts[rank, 1] = (column - middle) * tolerance, (row - middle) * tolerance


@inlined
def _best_block(votes: Array) -> tuple[float, int, int]:
    """The largest sum of 2 × 2 bins, and the last of those bins. A row's last bin is empty, so rows can run on."""
    peak, peak_row, peak_column = np.float32(0), _SHIFT_BINS // 2, _SHIFT_BINS // 2
    above = simd.zeros(_SHIFT_BINS)
    for row in range(1, _SHIFT_BINS):
        pairs = simd.load(votes, row * _SHIFT_BINS, _SHIFT_BINS) + simd.load(votes, row * _SHIFT_BINS - 1, _SHIFT_BINS)
        if simd.largest(above + pairs) > peak:
            peak, peak_row, peak_column = simd.largest(above + pairs), row, simd.argmax(above + pairs)
        above = pairs
    return float(peak), peak_row, peak_column
