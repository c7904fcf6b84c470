"""Refining a shape by a cascade of regressions on SIFT at its points, after Xiong and De la Torre's descent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facelm.core.geometry import Array, Frame, face_frame, sigmoid
from facelm.core.picture import Picture
from facelm.core.records import Estimate
from facelm.features.probes import Probes
from facelm.runtime.dense import Network

SHAPE_GAIN = 15.0  # Brings a shape's departure from the mean to about unit size.
_RESTARTS = Frame(np.array([[0.02 + 0.02j], [-0.02 - 0.02j]]), np.array([[1.04 + 0.04j], [0.96 - 0.04j]]))


@dataclass(frozen=True)
class Layout:
    """Where a face is probed: at these landmarks, and, in a scheme with few, at fixed places around them."""

    mean: Array
    modes: Array  # (K, 2L) The main ways in which shapes depart from the mean.
    landmarks: Array
    anchors: Array

    def smoothed(self, shapes: Array) -> Array:
        """A start without its point-by-point errors, which the stages would only partly remove."""
        frame = face_frame(shapes, self.mean)
        departures = np.ascontiguousarray(frame.to_face(shapes) - self.mean).view(float)
        return frame.to_image(self.mean + (departures @ self.modes.T @ self.modes).view(complex))

    def place(self, shapes: Array) -> tuple[Frame, Array, Array]:
        """For shapes (N, L): their frames, their probes in face units, and the shapes as regression inputs."""
        frame = face_frame(shapes, self.mean)
        probed = frame.to_face(shapes[:, self.landmarks])
        points = np.concatenate([probed, self.anchors[None].repeat(len(shapes), axis=0)], axis=1)
        departures = SHAPE_GAIN * (probed - self.mean[self.landmarks])
        return frame, points, departures.astype(np.complex64, "C").view(np.float32)


@dataclass(frozen=True)
class Stage:
    probes: Probes
    network: Network
    unit: float  # Face sizes for each unit of the network's output.

    def observe(self, pictures: Sequence[Picture], shapes: Array, layout: Layout) -> tuple[Frame, Array]:
        frame, points, departures = layout.place(shapes)
        features = self.probes.encode(pictures, split_frames(frame), points)
        return frame, self.network(np.concatenate([features, departures], axis=1))

    def step(self, shapes: Array, frame: Frame, outputs: Array) -> Array:
        return shapes + frame.axis * self.unit * np.ascontiguousarray(outputs).view(np.complex64)


@dataclass(frozen=True)
class Refiner:
    layout: Layout
    stages: tuple[Stage, ...]
    judge: Stage  # Predicts the logarithm of each point's error.
    mirror_order: Array  # Empty if the scheme has no mirror map.
    calibration: Array  # Logistic weights for `evidence`, then an offset.
    support: Array  # From the logarithm of a fit's mean confidence to how much it raises the log odds of a face.


def split_frames(frame: Frame) -> list[Frame]:
    return list(map(Frame, frame.centre[:, 0].tolist(), frame.axis[:, 0].tolist()))


def approach(picture: Picture, start: Array, refiner: Refiner) -> Estimate:
    """The first stages. The confidence is not calibrated, but tells whether to go on from here."""
    starts, stages = refiner.layout.smoothed(start[None]).repeat(2, axis=0), refiner.stages
    shape = descend(picture, starts, stages[: 1 + len(stages) // 2], refiner.layout, refiner.mirror_order).mean(0)
    # The judge is fitted as if errors were distributed exponentially.
    return Estimate(shape, -np.expm1(-np.exp(-_judge(picture, shape, refiner).clip(-5, 5))))


def finish(picture: Picture, approached: Array, refiner: Refiner) -> Estimate:
    shape, evidence = fit_and_judge(picture, approached, refiner)
    confidence = sigmoid(evidence @ refiner.calibration[:-1] + refiner.calibration[-1])
    # Where the fine stages see nothing clear they only wander, so a point in doubt stays nearer the coarse fit.
    return Estimate(approached + confidence * (shape - approached), confidence)


def fit_and_judge(picture: Picture, approached: Array, refiner: Refiner) -> tuple[Array, Array]:
    """Descend again from two sides of a shape, and average. Evidence is (L, 3)."""
    frame = face_frame(approached, refiner.layout.mean)
    restarts = frame.to_image(_RESTARTS.to_image(frame.to_face(approached)))
    shapes = descend(
        picture, restarts, refiner.stages[len(refiner.stages) // 4 :], refiner.layout, refiner.mirror_order
    )
    shape = shapes.mean(0)
    predicted = _judge(picture, shape, refiner)
    spread = np.log(abs(shapes - shape).mean(0) / abs(frame.axis) + 0.002)
    return shape, np.stack([predicted, spread, np.full(len(shape), predicted.mean())], axis=1)


def descend(picture: Picture, pair: Array, stages: tuple[Stage, ...], layout: Layout, order: Array) -> Array:
    """Two shapes (2, L) at once. Given a mirror `order`, the second goes through the mirror, to make other mistakes."""

    def second_mirrored(shapes: Array) -> Array:
        return np.stack([shapes[0], -shapes[1, order].conj()]) if len(order) else shapes

    pictures, pair = [picture, picture.mirrored() if len(order) else picture], second_mirrored(pair)
    for stage in stages:
        pair = stage.step(pair, *stage.observe(pictures, pair, layout))
    return second_mirrored(pair)


def _judge(picture: Picture, shape: Array, refiner: Refiner) -> Array:
    return refiner.judge.observe([picture], shape[None], refiner.layout)[1][0]
