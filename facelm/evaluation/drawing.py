"""Pictures of landmarks, voting maps and weights. Arrays in, RGB arrays out."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame, bounding_box, box_frame, face_size
from facelm.core.picture import Picture, centred_grid
from facelm.core.records import Face, shape_of
from facelm.core.schemes import Scheme
from facelm.faces.pose import head_axes

Painter = Callable[[Picture, Sequence[Face]], Array]
TILE = 176
_LONGEST_SIDE = 2400
_FRACTION_BITS = 4
_AXES = ((240, 50, 50), (50, 210, 50), (50, 110, 255))  # Sideways, down, forward.
_LARGEST_RADIUS = 6.0
_LINE, _LABEL = (235, 235, 235), (40, 130, 255)


def overlay(
    picture: Picture, faces: Sequence[Face], scheme: Scheme, *, numbers: bool = False, pose: bool = False
) -> Array:
    """The photo, reduced if it is huge, with its faces' landmarks and tracks, and if asked their numbers and axes."""
    pixels, grid = picture.reduced(max(1, max(picture.width, picture.height) / _LONGEST_SIDE))
    for face in faces:
        shape = grid.to_face(shape_of(face))
        _draw_face(pixels, shape, face, scheme)
        size = min(float(face_size(shape)), _LONGEST_SIDE)
        for number, point in enumerate(shape.tolist() if numbers else ()):
            _label(pixels, str(number), point + (3 - 3j), size / 70 / len(shape) ** 0.5)
        if face.track is not None:
            _label(pixels, f"#{face.track}", complex(*bounding_box(shape)[:2]) - 0.1j * size, size / 200)
        if pose and face.roll is not None:
            origin = np.nanmean(shape) if scheme.nose_tip is None else shape[scheme.nose_tip]
            for axis, colour in zip(head_axes(face.yaw or 0, face.pitch or 0, face.roll), _AXES):
                cv2.line(
                    pixels,
                    _fixed(origin),
                    _fixed(origin + 0.6 * size * axis),
                    colour,
                    1 + int(size / 80),
                    cv2.LINE_AA,
                    _FRACTION_BITS,
                )
    return pixels


def thumbnail(picture: Picture, face: Face | None, labels: Array | None, scheme: Scheme) -> Array:
    """A result, labels or both, on the part of the photo around them."""
    shapes = [shape for shape in (shape_of(face) if face else None, labels) if shape is not None]
    centre, size = box_frame(bounding_box(np.concatenate(shapes)))
    grid = centred_grid(Frame(centre, complex(np.clip(size, 1, 1e6))), TILE / 1.45, TILE)
    pixels = picture.crop(grid, TILE, TILE)
    for point in () if labels is None else grid.to_face(labels[~np.isnan(labels)]):
        _dot(pixels, point, 1.3, _LABEL)
    if face:
        _draw_face(pixels, grid.to_face(shape_of(face)), face, scheme)
    return pixels


def heat_tile(patch: Array, nodes: Frame, heat: Array, point: complex, title: str) -> Array:
    """A grey patch under a map with values from 0 to 1. `nodes` leads from the map, and the point, to the patch."""
    zoom = Frame(0, len(patch) / TILE)
    grey = Picture.of(patch).crop(zoom, TILE, TILE)[..., None]
    levels = np.pad((255 * heat.clip(0, 1)).astype(np.uint8), 1)
    spread = Picture.of(levels).crop(Frame(nodes.to_face(0) + 1 + 1j, zoom.axis / nodes.axis), TILE, TILE)
    opacity = np.sqrt(spread[..., None] / 255)
    pixels = (0.75 * grey * (1 - opacity) + opacity * cv2.applyColorMap(spread, cv2.COLORMAP_TURBO)[..., ::-1]).astype(
        np.uint8
    )
    _dot(pixels, zoom.to_face(nodes.to_image(point)), 3.5, (255, 255, 255), hollow=True)
    pixels[:18] //= 3
    cv2.putText(pixels, title, (4, 13), cv2.FONT_HERSHEY_SIMPLEX, 0.42, _LINE, 1, cv2.LINE_AA)
    return pixels


def sheet(rows: Sequence[Sequence[Array]]) -> Array:
    return np.vstack([np.hstack(row) for row in rows])


def spread_landmarks(mean: Array, count: int) -> list[int]:
    """Landmarks that are far from one another, starting in the middle of the face."""
    chosen = [int(abs(mean).argmin())]
    while len(chosen) < min(count, len(mean)):
        chosen.append(int((abs(mean[:, None] - mean[chosen]).min(1) / (0.3 + abs(mean))).argmax()))
    return chosen


def _draw_face(pixels: Array, shape: Array, face: Face, scheme: Scheme) -> None:
    radius, known = (
        min(max(1.0, face_size(shape) / 85), _LARGEST_RADIUS) * (1 if len(shape) > 30 else 0.7),
        ~np.isnan(shape),
    )
    in_sight = face.visible & known if face.covered is None else face.visible & known & ~face.covered
    for one, other in (pair for line in scheme.outlines for pair in pairwise(line)):
        if face.visible[one] and face.visible[other] and known[one] and known[other]:
            cv2.line(
                pixels,
                _fixed(shape[one]),
                _fixed(shape[other]),
                _LINE,
                max(1, int(radius / 2)),
                cv2.LINE_AA,
                _FRACTION_BITS,
            )
    for point, confidence, visible in zip(shape[known], face.confidence[known].clip(0, 1).tolist(), in_sight[known]):
        colour = (min(255, round(850 * (1 - confidence))), min(230, max(0, round(575 * (confidence - 0.3)))), 30)
        _dot(pixels, point, radius, colour, hollow=not visible)


def _label(pixels: Array, text: str, place: complex, scale: float) -> None:
    if not np.isnan(place):
        at, scale = tuple(value >> _FRACTION_BITS for value in _fixed(place)), min(max(scale, 0.3), 0.6)
        for colour, offset in (((0, 0, 0), 1), ((255, 235, 60), 0)):
            cv2.putText(
                pixels, text, (at[0] + offset, at[1] + offset), cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA
            )


def _dot(pixels: Array, point: complex, radius: float, colour: tuple[int, int, int], *, hollow: bool = False) -> None:
    cv2.circle(pixels, _fixed(point), _fixed(radius)[0], colour, 1 if hollow else -1, cv2.LINE_AA, _FRACTION_BITS)


def _fixed(point: complex) -> tuple[int, int]:
    x, y = (round(min(max(value, -1e5), 1e5) * (1 << _FRACTION_BITS)) for value in (point.real, point.imag))
    return x, y
