"""Shapes and similarity transforms.

Inside the library a point is the complex number x + iy, in pixels, with y down. A shape is an array (L,) of
points, NaN where one is not labelled. A similarity is then `centre + axis * z`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
MISSING = complex(np.nan, np.nan)


class Frame(NamedTuple):
    """Where a face is. `abs(axis)` is its size in pixels and the angle of `axis` its roll. Fields may be arrays."""

    centre: Any
    axis: Any

    def to_image(self, points: Any) -> Any:
        return self.centre + self.axis * points

    def to_face(self, points: Any) -> Any:
        return (points - self.centre) / self.axis

    def then(self, inner: Frame) -> Frame:
        """The frame that `inner`, given in this frame's units, is in the image."""
        return Frame(self.to_image(inner.centre), self.axis * inner.axis)


def to_complex(xy: Any) -> Array:
    """(..., 2) coordinates as (...) points."""
    return np.ascontiguousarray(xy, dtype=np.float64).view(np.complex128)[..., 0]


def to_xy(points: Any) -> Array:
    """(...) points as (..., 2) coordinates."""
    return np.stack([np.real(points), np.imag(points)], axis=-1)


def rotation(degrees: Any) -> Any:
    """The factor that turns points clockwise on screen."""
    return np.exp(1j * np.radians(degrees))


def product(matrix: Array, vector: Array) -> Array:
    """For each frame's small products. BLAS would wake its threads, which on a busy machine takes milliseconds."""
    return np.einsum("ij,j->i", matrix, vector)


def sigmoid(logits: Any) -> Any:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def logit(chances: Any) -> Any:
    bounded = np.clip(chances, 1e-9, 1 - 1e-9)
    return np.log(bounded / (1 - bounded))


def bounding_box(shapes: Array) -> Array:
    """(..., 4): x0, y0, x1, y1 of the labelled points."""
    x, y = shapes.real, shapes.imag + 0 * shapes.real  # A missing point may be NaN in its real part only.
    return np.stack([np.fmin.reduce(x, -1), np.fmin.reduce(y, -1), np.fmax.reduce(x, -1), np.fmax.reduce(y, -1)], -1)


def box_frame(box: Array) -> Frame:
    """The upright frame of boxes (..., 4). Its size is the mean of width and height."""
    x0, y0, x1, y1 = box.T
    return Frame((x0 + x1 + 1j * (y0 + y1)) / 2, (x1 - x0 + y1 - y0) / 2)


def face_size(shapes: Array) -> Any:
    """The mean of the width and height of the landmarks' box (Smith et al. 2014, section 3.8)."""
    return box_frame(bounding_box(shapes)).axis


def inside(points: Array, width: float, height: float) -> Array:
    """Which points lie on a photo's pixels."""
    return (abs(points.real + 0.5 - width / 2) <= width / 2) & (abs(points.imag + 0.5 - height / 2) <= height / 2)


def fit_similarity(source: Array, target: Array) -> Frame:
    """The least-squares similarity from source to target, over the points that both have. Fields are (..., 1)."""
    known = ~np.isnan(source + target)
    source, target = np.where(known, source, 0), np.where(known, target, 0)
    count = known.sum(-1, keepdims=True)
    source_centre, target_centre = source.sum(-1, keepdims=True) / count, target.sum(-1, keepdims=True) / count
    centred = (source - source_centre) * known
    axis = (centred.conj() * target).sum(-1, keepdims=True) / (abs(centred) ** 2).sum(-1, keepdims=True)
    return Frame(target_centre - axis * source_centre, axis)


def face_frame(shapes: Array, mean: Array) -> Frame:
    """The Procrustes frame of complete shapes (..., L). Fields are (..., 1)."""
    centre, axis = _procrustes_frame(shapes, mean)
    return Frame(centre[..., None], axis[..., None])


def frame_of(shape: Array, mean: Array) -> Frame:
    """The `face_frame` of one shape, as plain numbers."""
    return Frame(*map(complex, _procrustes_frame(shape, mean)))


def _procrustes_frame(shapes: Array, mean: Array) -> tuple[Any, Any]:
    """The scale is that of the points' spread: least squares would shrink a profile, which is unlike the mean."""
    total, least, most = np.add.reduce, np.minimum.reduce, np.maximum.reduce
    reference = mean - total(mean) / len(mean)
    centred = shapes - (total(shapes, -1) / len(mean))[..., None]
    twist = np.vecdot(reference, centred) + 1e-12
    turn = twist / abs(twist)
    size = (np.vecdot(centred, centred).real / np.vecdot(reference, reference).real) ** 0.5
    upright = shapes * turn.conjugate()[..., None]
    x, y = upright.real, upright.imag
    middle = (least(x, -1) + most(x, -1) + 1j * (least(y, -1) + most(y, -1))) / 2
    return middle * turn, np.maximum(size, 1e-3) * turn


def aligned(shapes: Array, mean: Array) -> Array:
    """Complete shapes, each in its own frame."""
    return face_frame(shapes, mean).to_face(shapes)


def procrustes_mean(shapes: Array) -> Array:
    """The mean of shapes (N, L) by generalised Procrustes analysis: of face size 1, rolled like the average face."""
    mean = shapes[np.isnan(shapes).sum(1).argmin()]
    for _ in range(5):
        fit = fit_similarity(mean, shapes)
        mean = np.nanmean(fit.to_face(shapes), axis=0) * np.exp(1j * np.angle((fit.axis / abs(fit.axis)).sum()))
        mean = box_frame(bounding_box(mean)).to_face(mean)
    return mean


def square_grid(count: int, reach: float) -> Array:
    """count × count points from -reach to reach, row by row."""
    steps = np.linspace(-reach, reach, count)
    return (steps + 1j * steps[:, None]).ravel()


def interpolate(points: Array, values: Array, queries: Array) -> Array:
    """A smooth field through values at points, which levels off far from them (radial basis -r and a constant)."""
    system = np.ones((len(points) + 1,) * 2)
    system[:-1, :-1] = 0.01 * np.eye(len(points)) - abs(points[:, None] - points)
    system[-1, -1] = 0
    solution = np.linalg.solve(system, np.append(values, 0))
    distances = abs(queries.astype(np.complex64)[..., None] - points.astype(np.complex64))
    return solution[-1] - distances @ solution[:-1].astype(np.result_type(np.float32, values.dtype))
