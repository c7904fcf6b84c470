"""Pictures of landmarks, voting maps and weights. Arrays in, RGB arrays out."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import cv2
import numpy as np

from facelm.core.geometry import Array, Frame, bounding_box, box_frame, face_size, inside
from facelm.core.picture import Picture, centred_grid
from facelm.core.records import Face, shape_of
from facelm.core.schemes import Scheme
from facelm.faces.pose import head_axes

Painter = Callable[[Picture, Sequence[Face]], Array]
TILE = 176
_LONGEST_SIDE = 2400
_LONGEST_NUMBERED_SIDE, _MOST_ENLARGEMENT = 4000, 12
_PIXELS_A_NUMBER, _SMALLEST_NUMBER = 50, 0.45  # Across a face, for each number in a row of a square of them; a scale.
_PUPIL, _SHUT = (40, 220, 255), (255, 60, 220)
_FRACTION_BITS = 4
_AXES = ((240, 50, 50), (50, 210, 50), (50, 110, 255))  # Sideways, down, forward.
_LARGEST_RADIUS = 6.0
_LINE, _LABEL = (235, 235, 235), (40, 130, 255)


def overlay(
    picture: Picture, faces: Sequence[Face], scheme: Scheme, *, numbers: bool = False, pose: bool = False
) -> Array:
    """The photo, reduced if it is huge, with its faces' landmarks and tracks, and if asked their numbers and axes."""
    pixels, grid = _canvas(picture, faces if numbers else ())
    for face in faces:
        shape = grid.to_face(shape_of(face))
        _draw_face(pixels, shape, face, scheme)
        size = min(float(face_size(shape)), _LONGEST_SIDE)
        if numbers:
            _number_points(pixels, shape, size)
        for pupil in filter(None, face.pupils or ()):
            _dot(pixels, grid.to_face(complex(*pupil)), max(1.0, min(size / 100, _LARGEST_RADIUS)), _PUPIL)
        for eye, chance in zip(scheme.eyelids, face.eyes_closed or ()):
            if chance is not None and chance > 0.5:
                _line(pixels, shape[eye[0]], shape[eye[1]], _SHUT, 1 + int(size / 80))
        if face.track is not None:
            _label(
                pixels,
                f"#{face.track}",
                complex(*bounding_box(shape)[:2]) - 0.1j * size,
                min(max(size / 200, 0.45), 0.8),
            )
        if pose and face.roll is not None:
            origin = np.nanmean(shape) if scheme.nose_tip is None else shape[scheme.nose_tip]
            for axis, colour in zip(head_axes(face.yaw or 0, face.pitch or 0, face.roll), _AXES):
                _line(pixels, origin, origin + 0.6 * size * axis, colour, 1 + int(size / 80))
    return pixels


def _canvas(picture: Picture, numbered: Sequence[Face]) -> tuple[Array, Frame]:
    """Reduced if it is huge, and enlarged until its smallest face has room for its numbers."""
    longest = max(picture.width, picture.height)
    step = max(1, longest / _LONGEST_SIDE)
    if numbered:
        rooms = (face_size(shape_of(face)) / (_PIXELS_A_NUMBER * len(face.points) ** 0.5) for face in numbered)
        step = max(min(step, *rooms), longest / _LONGEST_NUMBERED_SIDE, 1 / _MOST_ENLARGEMENT)
    if step == 1:
        pixels, grid = picture.resized(1)
        return pixels.copy(), grid
    return picture.reduced(step)


def _number_points(pixels: Array, shape: Array, size: float) -> None:
    """Each number goes where it is farthest from the points and the other numbers; if that is far, on a line."""
    scale = min(max(size / 110 / len(shape) ** 0.5, _SMALLEST_NUMBER), 0.8)
    taken, unit = shape[~np.isnan(shape)], 26 * scale
    around = unit * np.outer(np.arange(1, 9), np.exp(2j * np.pi * np.arange(12) / 12)).ravel()
    for number, point in enumerate(shape.tolist()):
        if point == point:
            places = point + around
            room = np.minimum(abs(places[:, None] - taken).min(1), 1.5 * unit)
            is_shown = inside(places, pixels.shape[1] - unit, len(pixels) - unit / 2) & (places.real > unit / 2)
            place = complex(places[(room - 0.18 * abs(around) + 2 * unit * is_shown).argmax()])
            taken = np.append(taken, place)
            if abs(place - point) > 1.5 * unit:
                _line(pixels, point, place + (point - place) * 0.6 * unit / abs(point - place), _LINE, 1)
            (width, height), _ = cv2.getTextSize(str(number), cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
            _label(pixels, str(number), place + complex(-width, 0.7 * height) / 2, scale)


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
            _line(pixels, shape[one], shape[other], _LINE, max(1, int(radius / 2)))
    for point, confidence, visible in zip(shape[known], face.confidence[known].clip(0, 1).tolist(), in_sight[known]):
        colour = (min(255, round(850 * (1 - confidence))), min(230, max(0, round(575 * (confidence - 0.3)))), 30)
        _dot(pixels, point, radius, colour, hollow=not visible)


def _label(pixels: Array, text: str, place: complex, scale: float) -> None:
    """White with a dark rim, which reads on any picture."""
    if not np.isnan(place):
        x, y = (value >> _FRACTION_BITS for value in _fixed(place))
        for right, down in ((-1, -1), (1, -1), (-1, 1), (1, 1), (0, 0)):
            colour = (0, 0, 0) if right else (255, 255, 255)
            cv2.putText(pixels, text, (x + right, y + down), cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)


def _line(pixels: Array, start: complex, end: complex, colour: tuple[int, int, int], width: int) -> None:
    if start == start and end == end:
        cv2.line(pixels, _fixed(start), _fixed(end), colour, width, cv2.LINE_AA, _FRACTION_BITS)


def _dot(pixels: Array, point: complex, radius: float, colour: tuple[int, int, int], *, hollow: bool = False) -> None:
    cv2.circle(pixels, _fixed(point), _fixed(radius)[0], colour, 1 if hollow else -1, cv2.LINE_AA, _FRACTION_BITS)


def _fixed(point: complex) -> tuple[int, int]:
    x, y = (round(min(max(value, -1e5), 1e5) * (1 << _FRACTION_BITS)) for value in (point.real, point.imag))
    return x, y
