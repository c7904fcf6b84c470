"""Head pose from points, in the angles of AFLW2000-3D: the rotation is Rx(−pitch) Ry(yaw) Rz(roll).

x runs to the right, y down and z away from the camera. A face that lies on its side or upside down is measured as if
the photo had been turned upright, and the quarter turns are added to its roll.
"""

import cmath
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facelm.core.geometry import Array, Frame, product
from facelm.core.schemes import Scheme

Angles = tuple[float, float, float]  # Yaw, pitch and roll, in degrees.
_MODES, _ROUNDS, _FOLDS = 40, 4, 4
_KERNEL_WIDTHS, _RIDGES = (1.0, 2.0, 4.0), (0.0003, 0.003, 0.03)  # Widths are in units of the shapes' spread.
_UPRIGHT_WITHIN = math.radians(60)
_FRONTAL = np.eye(2, 3)


@dataclass(frozen=True)
class PoseModel:
    """Kernel ridge regression from an upright shape to its rotation, which unlike its angles is smooth at a profile."""

    centres: Array  # (N, D) The training shapes, as inputs.
    weights: Array  # (N, 6) For the rotation's first two rows, less a frontal head's. Or (N, 3), for angles.
    projection: Array  # (2 L, D) From a shape to inputs.

    def __post_init__(self) -> None:
        if self.weights.shape[1] not in (3, 6):
            raise ValueError("the weights give neither angles nor a rotation")

    @cached_property
    def squares(self) -> Array:
        return np.square(self.centres).sum(1)


def learned_pose(shape: Array, frame: Frame, model: PoseModel) -> Angles:
    inputs = product(model.projection.T, frame.to_face(shape).view(float))
    kernel = np.exp(2 * (product(model.centres, inputs)) - model.squares - inputs @ inputs)
    outputs = kernel @ model.weights
    if len(outputs) == 3:  # Format version 2 has angles.
        return _turned(matrix(*outputs.tolist()), frame)
    return _turned(_nearest_rotation(_FRONTAL + outputs.reshape(2, 3)), frame)


def fitted_pose(shape: Array, frame: Frame, scheme: Scheme) -> Angles:
    """The rotation that best brings the scheme's mean face, with its depths, onto the points."""
    rigid = np.setdiff1d(np.arange(len(scheme)), scheme.contour)
    head, seen = np.c_[scheme.mean, np.negative(scheme.depth)][rigid], frame.to_face(shape)[rigid]
    camera = np.linalg.lstsq(head - head.mean(0), np.c_[seen.real, seen.imag], rcond=None)[0].T
    return _turned(_nearest_rotation(camera), frame)


def fit_pose_model(shapes: Array, frames: Frame, angles: Array, faces: Array) -> PoseModel:
    """From shapes (N, L), their frames (N, 1) and their angles (N, 3). `faces` (N,) numbers a face's copies alike."""
    from scipy.spatial.distance import cdist

    upright = np.ascontiguousarray(frames.to_face(shapes)).view(float)
    rolls = np.angle(frames.axis[:, 0])
    rotations = np.array([_about_z(-roll) @ matrix(*own) for own, roll in zip(angles.tolist(), rolls)])
    targets = (rotations[:, :2] - _FRONTAL).reshape(-1, 6)
    axes = np.linalg.svd(upright - upright.mean(0), full_matrices=False)[2][:_MODES].T
    projection = axes / np.sqrt((upright @ axes).var(0).sum())
    inputs = upright @ projection
    distances = cdist(inputs, inputs, "sqeuclidean")
    kernels = {width: np.exp(-distances / width**2) for width in _KERNEL_WIDTHS}
    _, width, ridge = min(
        (_held_out_error(kernel, targets, ridge, faces % _FOLDS), width, ridge)
        for width, kernel in kernels.items()
        for ridge in _RIDGES
    )
    return PoseModel(inputs / width, _robust_weights(kernels[width], targets, ridge), projection / width)


def _held_out_error(kernel: Array, targets: Array, ridge: float, folds: Array) -> float:
    error = 0.0
    for seen in (folds != fold for fold in range(_FOLDS)):
        weights = _robust_weights(kernel[np.ix_(seen, seen)], targets[seen], ridge)
        error += abs(kernel[np.ix_(~seen, seen)] @ weights - targets[~seen]).sum()
    return error


def _robust_weights(kernel: Array, targets: Array, ridge: float) -> Array:
    trust = np.ones(len(kernel))
    for _ in range(_ROUNDS):  # Weighting by the last round's errors lets wrong labels go.
        weights = np.linalg.solve(kernel + np.diag(ridge / trust), targets)
        errors = np.linalg.norm(kernel @ weights - targets, axis=1) + 1e-9
        trust = np.minimum(1, np.median(errors) / errors)
    return weights


def matrix(yaw: float, pitch: float, roll: float) -> Array:
    (cos_y, sin_y), (cos_x, sin_x) = ((math.cos(angle), math.sin(angle)) for angle in map(math.radians, (yaw, -pitch)))
    nodded = np.array(
        [[cos_y, 0, sin_y], [sin_x * sin_y, cos_x, -sin_x * cos_y], [-cos_x * sin_y, sin_x, cos_x * cos_y]]
    )
    return nodded @ _about_z(math.radians(roll))


def head_axes(yaw: float, pitch: float, roll: float) -> Array:
    """(3,) complex: the head's left, down and forward directions as the photo shows them."""
    rotation = matrix(yaw, pitch, roll)
    quarter_turns = _quarter_turns(math.radians(roll))
    rotation = _about_z(quarter_turns) @ rotation @ _about_z(-quarter_turns)
    return (rotation[0] + 1j * rotation[1]) * [1, 1, -1]


def _nearest_rotation(camera: Array) -> Array:
    """From roughly its first two rows."""
    left, _, right = np.linalg.svd(camera, full_matrices=False)
    (a, b, c), (d, e, f) = rows = (left @ right).tolist()
    return np.array([*rows, [b * f - c * e, c * d - a * f, a * e - b * d]])  # `np.cross` would take most of the time.


def _about_z(radians: float) -> Array:
    cos, sin = math.cos(radians), math.sin(radians)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _angles(rotation: Array) -> Angles:
    (across, leaning, turned), (_, _, lifted), (_, _, facing) = rotation.tolist()
    side = math.copysign(1, facing)  # Past a full profile, the head is not taken to be upside down.
    yaw = math.atan2(turned, side * math.hypot(lifted, facing))
    pitch, roll = math.atan2(side * lifted, side * facing), math.atan2(-side * leaning, side * across)
    return math.degrees(yaw), math.degrees(pitch), math.degrees(roll)


def _quarter_turns(radians: float) -> float:
    return 0.0 if abs(radians) < _UPRIGHT_WITHIN else round(radians / (math.pi / 2)) * math.pi / 2


def _turned(upright: Array, frame: Frame) -> Angles:
    tilt = cmath.phase(frame.axis)
    yaw, pitch, roll = _angles(_about_z(tilt - _quarter_turns(tilt)) @ upright)
    return yaw, pitch, (roll + math.degrees(_quarter_turns(tilt)) + 180) % 360 - 180
