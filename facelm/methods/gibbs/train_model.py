"""Training the three poses' appearance and shape models."""

import logging
from typing import NamedTuple

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, Frame, frame_of, rotation
from facelm.core.head import head_turn
from facelm.core.picture import Picture, centred_grid
from facelm.core.settings import SvmSettings
from facelm.features.hog import LENGTH, DenseHog
from facelm.methods.gibbs.model import LANES, GibbsModel
from facelm.methods.gibbs.shapes import fit_shape_model
from facelm.methods.gibbs.svm import calibrate, fit_svm
from facelm.runtime.messages import progress
from facelm.runtime.threads import parallel
from facelm.training.augment import Recipe, render_copy
from facelm.training.faces import FaceSet
from facelm.training.randomness import streams

log = logging.getLogger(__name__)
_WINDOW = 2.2  # Face sizes around a face that give background samples.
_BACKGROUND_SAMPLES, _BACKGROUND_DISTANCE = 60, 0.05
_GREY_SHARE = 0.25
_TURNED = 0.09  # The head turn that separates frontal from left and right.
_FEWEST_FACES = 8
_NEVER = -100.0  # The logit of a class that only pads.


class Samples(NamedTuple):
    """HOG at each face's landmarks, then at places that are none. Folds of a cross-validation can share these."""

    features: Array  # (N, copies, L + background, 384)
    shapes: Array  # (N, L)
    origins: Array  # (N,)

    def select(self, chosen: Array) -> Samples:
        return Samples(*(field[chosen] for field in self))


def train_svm(faces: FaceSet, settings: SvmSettings, rng: np.random.Generator) -> GibbsModel:
    return fit_model(collect_samples(faces, settings, rng), faces.mean, settings, rng)


def collect_samples(faces: FaceSet, settings: SvmSettings, rng: np.random.Generator) -> Samples:
    """The faces must be in colour."""
    if len(faces.scheme) < 4:
        raise FacelmError(f"Gibbs sampling needs 4 or more points, and {faces.scheme.name} has {len(faces.scheme)}")
    faces = faces.with_mirrors() if settings.mirror else faces
    if len(faces) > settings.most_faces:
        faces = faces.subset(rng.choice(len(faces), settings.most_faces, replace=False, p=faces.rarity()))
    features = np.empty((len(faces), settings.copies, len(faces.scheme) + _BACKGROUND_SAMPLES, LENGTH), np.float32)
    side, stream = round(_WINDOW * settings.face_pixels), streams(rng)
    worn = Recipe(settings.face_pixels, _WINDOW / 2, turned=0, nodded=0, covered=0.4, shaded=0.4, degraded=0.8)

    def describe(number: int) -> None:
        face, own = faces.faces[number], stream(number)
        for copy in range(settings.copies):
            if copy and settings.augment:
                face = render_copy(faces.faces[number], faces, worn, own).face
            centre, axis = frame_of(face.shape, faces.mean)
            jitter = np.exp(own.normal(0, 0.05)) * rotation(own.normal(0, settings.rule_degrees / 2))
            grid = centred_grid(Frame(centre, abs(axis) * jitter), settings.face_pixels, side)
            pixels = face.pixels[..., [1, 1, 1]].copy() if own.random() < _GREY_SHARE else face.pixels
            shape = grid.to_face(face.shape)
            places = np.concatenate([shape, _background_places(shape, side, settings.face_pixels, own)])
            x, y = (axis.round().clip(0, side - 1).astype(int) for axis in (places.real, places.imag))
            hog = DenseHog.of(Picture.of(pixels), grid, side, side, settings.cell_pixels)
            features[number, copy] = hog.describe(x, y)

    list(parallel(describe, range(len(faces)), "describing"))
    return Samples(features, faces.shapes, np.array([face.origin for face in faces.faces]))


def fit_model(samples: Samples, mean: Array, settings: SvmSettings, rng: np.random.Generator) -> GibbsModel:
    groups, classes = assign_poses(samples.shapes, mean, settings.poses), len(mean) + 1
    columns = np.zeros((LENGTH + 1, len(groups), classes + -classes % LANES), np.float32)
    columns[-1] = _NEVER
    for pose, members in enumerate(progress(groups, "fitting SVMs")):
        features = samples.features[members].reshape(-1, LENGTH)
        labels = np.resize(np.arange(samples.features.shape[2]).clip(max=len(mean)), len(features))
        columns[:, pose, :classes] = calibrate(fit_svm(features, labels, classes, settings.cost), features, labels)
    return GibbsModel(
        poses=tuple(fit_shape_model(samples.shapes[members], settings, rng) for members in groups),
        weights=columns[:-1].reshape(LENGTH, -1),
        biases=columns[-1].ravel(),
        unary_weight=settings.unary_weight,
        face_pixels=settings.face_pixels,
        cell_pixels=settings.cell_pixels,
        working_pixels=settings.working_pixels,
        scales=np.sort(settings.scales),
    )


def assign_poses(shapes: Array, mean: Array, poses: int) -> list[Array]:
    """The faces that look left, ahead and right. A pose with too few joins its neighbour."""
    turn = head_turn(shapes, mean)
    limits = {1: [], 2: [0.0], 3: [-_TURNED, _TURNED]}[poses]
    while (
        limits and (counts := np.bincount(np.digitize(turn, limits), minlength=len(limits) + 1)).min() < _FEWEST_FACES
    ):
        limits.pop(min(int(counts.argmin()), len(limits) - 1))
    if len(limits) + 1 < poses:
        log.info(
            "a pose has fewer than %d faces, so the model has %d poses, not %d", _FEWEST_FACES, len(limits) + 1, poses
        )
    return [np.flatnonzero(np.digitize(turn, limits) == pose) for pose in range(len(limits) + 1)]


def _background_places(shape: Array, side: int, face_pixels: int, rng: np.random.Generator) -> Array:
    """Half of them lie within the face, where the confusions are."""
    count = 8 * _BACKGROUND_SAMPLES
    reach = np.resize([side / 2, face_pixels * 0.65], count)
    places = side * (0.5 + 0.5j) + reach * (rng.uniform(-1, 1, (count, 2)) @ [1, 1j])
    too_near = abs(places[:, None] - shape).min(1) < _BACKGROUND_DISTANCE * face_pixels
    return places[too_near.argsort(kind="stable")[:_BACKGROUND_SAMPLES]]
