"""A step beyond the paper: all landmarks move together, the way the retrieved exemplars' shapes vary.

A jaw point's map is a ridge, which says where the jaw is but not where along it. Treating each map as a
Gaussian measurement, sure across the ridge only, lets the other points decide the rest.
"""

import numpy as np

from facelm.core.geometry import Array, fit_similarity, square_grid, to_xy
from facelm.methods.voting.consensus import RESPONSE_FLOOR

# In face sizes: how far from a point its map is read, and how far it may move on its own.
_READING, _FREEDOM = 0.038, 0.01
_TRUST = 2.5
_OFFSETS = square_grid(7, 3)


def fit_jointly(shape: Array, maps: Array, heights: Array, exemplars: Array, face_nodes: float) -> Array:
    """The most likely shape under a Gaussian prior from the exemplars (K, L), given the maps around `shape`."""
    placed = fit_similarity(exemplars, shape).to_image(exemplars)
    mean = placed.mean(0)
    spread = 0.15 * (mean - mean.mean())
    rigid = [spread, 1j * spread, *np.full((2, len(mean)), 0.06 * face_nodes) * [[1], [1j]]]
    modes = to_xy(np.vstack([(placed - mean) / np.sqrt(len(placed)), *rigid])).transpose(1, 2, 0)  # (L, 2, K + 4)
    precision, pull = _measurements(shape, maps, heights, _READING * face_nodes)
    pull += precision @ to_xy(shape - mean)[..., None]
    # Each point's own freedom weakens its hold on the shared modes, and then takes up what they leave.
    freedom = (_FREEDOM * face_nodes) ** 2
    slack = np.linalg.inv(np.eye(2) + freedom * precision)
    precision, pull, flat = slack @ precision, slack @ pull, modes.reshape(2 * len(mean), -1)
    system = np.eye(flat.shape[1]) + flat.T @ (precision @ modes).reshape(flat.shape)
    shared = modes @ np.linalg.solve(system, flat.T @ pull.reshape(-1, 1))
    return mean + (shared + freedom * (pull - precision @ shared))[..., 0] @ [1, 1j]


def _measurements(shape: Array, maps: Array, heights: Array, reach: float) -> tuple[Array, Array]:
    """Each map near its point as a Gaussian: the precision (L, 2, 2), and the precision times the mean's offset."""
    nodes, last = shape.round()[:, None] + _OFFSETS, maps.shape[1] - 1
    rows, columns = (axis.astype(int).clip(0, last) for axis in (nodes.imag, nodes.real))
    responses = maps[np.arange(len(shape))[:, None], rows, columns] / (heights[:, None] + 1e-9) + RESPONSE_FLOOR
    weights = responses * np.exp(-0.5 * (abs(nodes - shape[:, None]) / reach) ** 2)
    offsets = to_xy(nodes - shape[:, None])
    weighted = (offsets * (weights / weights.sum(1, keepdims=True))[..., None]).swapaxes(1, 2)
    centre = weighted.sum(2, keepdims=True)
    variances, axes = np.linalg.eigh(weighted @ offsets - centre * centre.swapaxes(1, 2))
    # The window's own Gaussian is divided out again.
    precision = (axes * (1 / (variances + 0.02) - reach**-2).clip(0.02)[:, None]) @ axes.swapaxes(1, 2)
    return _TRUST * precision, _TRUST * (precision @ centre + centre / reach**2)
