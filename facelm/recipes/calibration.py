"""The numbers that make a landmark network's outputs believable, fitted on what it has not been trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facelm.core.geometry import Array, Frame, face_size, frame_of
from facelm.core.picture import Picture
from facelm.core.records import Estimate, Region
from facelm.core.schemes import Scheme
from facelm.core.settings import Config
from facelm.methods.network import landmarks
from facelm.methods.network.detector import NetworkDetector, detect
from facelm.methods.network.face_examples import matches
from facelm.methods.network.landmarks import LandmarkNetwork
from facelm.methods.network.scenes import Scene, searches
from facelm.pipeline.chain import Chain
from facelm.runtime.threads import parallel
from facelm.training.augment import Recipe, render_copy
from facelm.training.calibration import error_modes
from facelm.training.faces import FaceSet
from facelm.training.fitting import fit_logistic
from facelm.training.randomness import streams

# Other photos are harder than held-out ones, but by less than the training copies are.
_MILD = Recipe(
    face_pixels=112, reach=0.85, distortion=0, turned=0, nodded=0, covered=0.1, masked=0.02, shaded=0.1, degraded=0.2
)
_COPIES_A_FACE, _MOST_COPIES = 12, 3000
_LEAST_ODDS, _MOST_DETECTIONS = -3.0, 24  # Of a scene; a crowd would outweigh the rest.
_FALSE_A_PHOTO, _FEWEST_PHOTOS, _THUMBNAIL_PIXELS = 0.1, 100, 500


def with_confidence(
    network: LandmarkNetwork, unseen: FaceSet, textures: Sequence[Array], tolerance: float, rng: np.random.Generator
) -> LandmarkNetwork:
    """Each dataset counts alike."""
    parts, stream = np.array([face.part for face in unseen.faces]), streams(rng)
    chances = 1 / np.bincount(parts)[parts]
    chosen = rng.choice(len(unseen), min(_COPIES_A_FACE * len(unseen), _MOST_COPIES), p=chances / chances.sum())

    def trial(number: int) -> tuple[Array, Array, Estimate]:
        face = render_copy(unseen.faces[chosen[number]], unseen, _MILD, stream(number), textures).face
        picture = Picture.of(face.pixels)
        estimate = landmarks.localize(picture, frame_of(face.shape, network.mean), network)
        if len(network.mirror_order):
            estimate = landmarks.with_mirrored_look(picture, frame_of(estimate.shape, network.mean), estimate, network)
        return face.shape, face.labelled, estimate

    shapes, flags, estimates = zip(*parallel(trial, range(len(chosen)), "calibrating the confidence"))
    truth, labelled = np.array(shapes), np.array(flags)
    found, errors, covered = (
        np.array([getattr(each, name) for each in estimates]) for name in ("shape", "errors", "covered")
    )
    is_right = abs(found - truth) < tolerance * face_size(truth)[:, None]
    weights = fit_logistic(np.stack([np.log(errors), covered], -1)[labelled], is_right[labelled])
    return replace(network, confidence_weights=weights, error_modes=error_modes(truth, found, labelled, network.mean))


def with_presence(
    network: LandmarkNetwork,
    detector: NetworkDetector,
    scheme: Scheme,
    scenes: Sequence[Scene],
    rng: np.random.Generator,
) -> LandmarkNetwork:
    """How the detector's odds and the network's own together tell a face."""
    chain = Chain({"network_detector": detector, "network": network}, scheme, Config())
    stream, wanted = streams(rng), [search for search in searches(scenes, rng) if search[1] > 12]

    def trial(number: int) -> list[list[float]]:
        scene, smallest = wanted[number]
        found = detect(scene.picture, detector, smallest, _LEAST_ODDS)
        faces, is_none = matches(Frame(found.centres, found.axes), scene)
        rows = []
        for index in stream(number).permutation(np.flatnonzero((faces >= 0) | is_none))[:_MOST_DETECTIONS]:
            frame = Frame(complex(found.centres[index]), complex(found.axes[index]))
            region = Region(frame, None, float(found.scores[index]))
            estimate = chain.best_approach(scene.picture, region)
            assert estimate
            evidence = landmarks.presence_evidence(region.odds, frame.axis, estimate)
            rows.append([*evidence[:-1], float(faces[index] >= 0)])
        return rows

    tables = list(parallel(trial, range(len(wanted)), "calibrating"))
    table = np.array([row for rows in tables for row in rows], float)
    if not len(table) or not np.ptp(table[:, -1]):  # Without both faces and false ones, there is nothing to weigh.
        return network
    weights = fit_logistic(table[:, :-1], table[:, -1])
    photos = [rows for rows, (scene, _) in zip(tables, wanted) if scene.picture.width > _THUMBNAIL_PIXELS]
    false_odds = [float(weights @ [*row[:-1], 1]) for rows in photos for row in rows if not row[-1]]
    weights[-1] -= excess_odds(false_odds, len(photos))
    return replace(network, presence_weights=weights)


def excess_odds(false_odds: Sequence[float], photos: int) -> float:
    """How far all log odds must fall for only one photo in ten to get a false face.

    Boxed photos are mostly of crowds, where a doubtful place is a face more often than in other photos.
    """
    allowed = int(_FALSE_A_PHOTO * photos)
    if photos < _FEWEST_PHOTOS or len(false_odds) <= allowed:
        return 0.0
    return max(0.0, sorted(false_odds, reverse=True)[allowed])
