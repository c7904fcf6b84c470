"""Learning a pose's shape model: local Gaussians (section 4.2) and rules (section 4.3)."""

import numpy as np
from scipy.spatial import Delaunay

from facelm.core.geometry import Array, procrustes_mean, rotation, to_xy
from facelm.core.settings import SvmSettings
from facelm.methods.gibbs.model import ShapeModel

_TRIANGLES_TRIED = 200
_LABEL_NOISE = 0.004  # In face sizes; keeps a Gaussian from few faces from being too sure.


def fit_shape_model(shapes: Array, settings: SvmSettings, rng: np.random.Generator) -> ShapeModel:
    mean = procrustes_mean(shapes)
    chosen = [_bases(mean, landmark, settings, rng) for landmark in range(len(mean))]
    counts = np.array([len(own) for own in chosen])
    bases = np.array([np.resize(own, (counts.max(), 3)) for own in chosen])
    gaussians = [
        [_local_gaussian(shapes, mean, landmark, basis) for basis in own] for landmark, own in enumerate(bases)
    ]
    return ShapeModel(mean, counts, bases, np.array(gaussians), _rules(shapes, settings))


def local_coordinates(shapes: Array, landmark: int, basis: Array) -> Array:
    """(N, 2): A (c − o), where A has the rows xᵀ/(xᵀx) and yᵀ/(yᵀy)."""
    origin = shapes[:, basis[:1]]
    axes = shapes[:, basis[1:]] - origin
    return ((shapes[:, [landmark]] - origin) * axes.conj()).real / (abs(axes) ** 2 + 1e-9)


def _bases(mean: Array, landmark: int, settings: SvmSettings, rng: np.random.Generator) -> Array:
    """The Delaunay triangle of the other landmarks that encloses this one; on the hull, K random triangles."""
    others = np.delete(np.arange(len(mean)), landmark)
    triangles = others[rng.random((_TRIANGLES_TRIED, len(others))).argsort(1)[:, :3]]
    x, y = (mean[triangles[:, 1:]] - mean[triangles[:, :1]]).T
    areas = abs((x * y.conj()).imag)
    spread = triangles[areas >= np.quantile(areas, 0.7)]
    if len(others) > 3:
        mesh = Delaunay(to_xy(mean[others]), qhull_options="QJ")
        if (found := mesh.find_simplex(to_xy(mean[landmark]))) >= 0:
            enclosing = others[mesh.simplices[found]]
            # The corner nearest a right angle is the origin that tells the two axes apart best.
            sides = mean[np.roll(enclosing, 1)] - mean[enclosing], mean[np.roll(enclosing, -1)] - mean[enclosing]
            origin = abs(np.cos(np.angle(sides[0] * sides[1].conj()))).argmin()
            return np.roll(enclosing, -origin)[None]
    return spread[: settings.hull_bases]


def _local_gaussian(shapes: Array, mean: Array, landmark: int, basis: Array) -> Array:
    local = local_coordinates(shapes, landmark, basis)
    lengths = abs(mean[basis[1:]] - mean[basis[0]]) + 1e-6
    precision = np.linalg.inv(np.cov(local.T, ddof=0) + np.diag((_LABEL_NOISE / lengths) ** 2))
    return np.array([*local.mean(0), *precision[np.triu_indices(2)]])


def _rules(shapes: Array, settings: SvmSettings) -> Array:
    turned = np.concatenate([shapes * rotation(side * settings.rule_degrees) for side in (-1, 0, 1)])
    coordinates = np.stack([turned.real, turned.imag], axis=1)
    shares = np.array([(coordinates[..., [own]] > coordinates).mean(0) for own in range(shapes.shape[1])])
    beyond = (shares >= settings.rule_share).astype(np.int8)
    return np.ascontiguousarray(beyond - beyond.transpose(2, 1, 0))
