"""The detector: proposals are aligned and sifted by small networks, then validated by exemplar retrieval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facelm.core.geometry import Array, Frame, sigmoid
from facelm.core.picture import Picture
from facelm.features.probes import Probes
from facelm.features.retrieval import ExemplarIndex, retrieve_exemplars
from facelm.methods.detect.candidates import Candidates
from facelm.methods.detect.proposals import VoteTables, propose
from facelm.methods.voting.database import Sampler
from facelm.runtime.dense import Network

MOVE_UNIT = 0.05  # Face sizes, or radians, for each unit of a check's output.
_PASS_LOGIT = -2.5
_SHORTLIST, _TOP = 40, 10
_CHUNK = 512


@dataclass(frozen=True)
class Check:
    """From SIFT on a fixed grid: the log odds of a face, and the shift, growth and roll that would centre it."""

    probes: Probes
    points: Array
    network: Network

    def __call__(self, picture: Picture, candidates: Candidates) -> Candidates:
        frames, outputs = candidates.frames(), np.empty((len(candidates.scores), 5), np.float32)
        for start in range(0, len(frames), _CHUNK):
            some = frames[start : start + _CHUNK]
            features = self.probes.encode([picture] * len(some), some, np.tile(self.points, (len(some), 1)))
            outputs[start : start + _CHUNK] = self.network(features)
        shift, twist = MOVE_UNIT * outputs[:, 1:].clip(-10, 10).astype(np.float64, "C").view(complex).T
        return Candidates(candidates.centres + candidates.axes * shift, candidates.axes * np.exp(twist), outputs[:, 0])


@dataclass(frozen=True)
class Detector:
    tables: VoteTables
    checks: tuple[Check, ...]
    sampler: Sampler
    exemplars: ExemplarIndex
    calibration: Array  # Logistic weights for `evidence`, then an offset.
    placement: Array  # The centre and axis of the scheme's face within a detection; 0 and 1 unless borrowed.


def detect(picture: Picture, detector: Detector, smallest: float) -> Candidates:
    """Faces from `smallest` pixels, best first. Scores are chances."""
    found = sift_candidates(picture, propose(picture, detector.tables, smallest), detector.checks)
    logits = evidence(picture, found, detector) @ detector.calibration[:-1] + detector.calibration[-1]
    found = found._replace(scores=logits).distinct(0.4, 3.0)
    return found._replace(scores=sigmoid(found.scores))


def sift_candidates(picture: Picture, candidates: Candidates, checks: Sequence[Check]) -> Candidates:
    for check in checks:
        candidates = check(picture, candidates)
        candidates = candidates.select(candidates.scores > _PASS_LOGIT).distinct(0.2, 1.4)
    return candidates


def evidence(picture: Picture, candidates: Candidates, detector: Detector) -> Array:
    """(N, 2): the last check's log odds, and how well the best exemplars agree on the face's centre."""
    support = [_exemplar_support(picture, frame, detector) for frame in candidates.frames()]
    return np.stack([candidates.scores, support], axis=1)


def _exemplar_support(picture: Picture, frame: Frame, detector: Detector) -> float:
    query = detector.sampler.query(detector.sampler.cut(picture, frame)[0])
    return float(np.log(retrieve_exemplars(query, detector.exemplars, _SHORTLIST, _TOP).scores.sum() + 1e-3))
