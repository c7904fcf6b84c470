"""SIFT at chosen points of a face, each reduced by a PCA of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facelm.core.geometry import Array, Frame
from facelm.core.picture import Picture
from facelm.features import sift
from facelm.runtime.dense import BLOCK, Linear

_SPAN = 2


@dataclass(frozen=True)
class Probes:
    cell: float  # In face sizes.
    stride: int  # In pixels of the patch; a cell is two strides wide.
    projection: Linear

    def encode(self, pictures: Sequence[Picture], frames: Sequence[Frame], points: Array) -> Array:
        """(N, 32 P) features for N pictures and frames, at points (N, P) given in face units."""
        return self.projection(describe(pictures, frames, points, self.cell, self.stride))


def describe(pictures: Sequence[Picture], frames: Sequence[Frame], points: Array, cell: float, stride: int) -> Array:
    """(N, P, 128) descriptors, upright in each frame. Only the pixels under them are resampled."""
    node = cell / _SPAN
    margin = (sift.CELLS / 2 + 0.5) * cell
    descriptors = np.empty((*points.shape, sift.LENGTH), np.float32)
    lows = points.real.min(1) + 1j * points.imag.min(1) - margin * (1 + 1j)
    extents = points.real.max(1) + 1j * points.imag.max(1) + margin * (1 + 1j) - lows
    nodes = (points - lows[:, None]) / node
    for index, (picture, frame, low, extent) in enumerate(zip(pictures, frames, lows.tolist(), extents.tolist())):
        pixel = node / stride
        width, height = (math.ceil(length / node) * stride + 2 for length in (extent.real, extent.imag))
        patch = picture.crop(frame.then(Frame(low - pixel * (1 + 1j), pixel)), width, height)
        descriptors[index] = sift.describe_points(sift.orientation_grid(patch, stride, _SPAN), nodes[index], _SPAN)
    return descriptors


def principal_axes(descriptors: Array) -> tuple[Array, Array, Array]:
    """The mean (..., D), 32 leading axes (..., D, 32) and their variances of descriptors (..., N, D)."""
    mean = descriptors.mean(-2)
    centred = descriptors - mean[..., None, :]
    variances, axes = np.linalg.eigh(centred.swapaxes(-1, -2) @ centred / descriptors.shape[-2])
    return mean, axes[..., : -BLOCK - 1 : -1], variances[..., : -BLOCK - 1 : -1].clip(1e-6)


def fit_probes(descriptors: Array, cell: float, stride: int) -> Probes:
    """Half-whitened, which speeds up fitting without letting the weakest axes count as much as the strongest."""
    mean, axes, variances = principal_axes(descriptors.swapaxes(0, 1))
    axes = axes * (variances**-0.25 / np.sqrt(np.sqrt(variances).mean()))[:, None]
    return Probes(cell, stride, Linear.from_blocks(axes, -np.einsum("pd,pdk->pk", mean, axes)))
