"""A scheme's mean face seen from every side: head turn, unlabelled points and hidden points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facelm.core.geometry import Array, Frame, aligned, fit_similarity, interpolate
from facelm.core.schemes import Scheme, mean_shape

YAWS = np.arange(-90.0, 91.0, 5.0)
# Points at the side of the face go out of sight at the first angle, and those next to its middle at the second.
_HIDDEN_FROM_YAW = (45.0, 75.0)


def head_turn(shapes: Array, mean: Array) -> Array:
    """For any scheme: how far the middle of each face has moved to the right of its sides, in face sizes."""
    inward = abs(mean.real).mean() - abs(mean.real)
    return 0.5 * (aligned(shapes, mean).real - mean.real) @ inward / (inward @ inward + 1e-3)


@dataclass(frozen=True)
class Head:
    """Positive yaw looks to the right of the image. A scheme without depths has only the frontal view."""

    yaws: Array  # (V,) degrees
    views: Array  # (V, L) shapes
    hidden: Array  # (V, L)

    @classmethod
    def of(cls, scheme: Scheme) -> Head:
        mean = mean_shape(scheme)
        yaws, depth = (YAWS, np.array(scheme.depth)) if scheme.depth else (np.zeros(1), np.zeros(len(scheme)))
        cos, sin = np.cos(np.radians(yaws))[:, None], np.sin(np.radians(yaws))[:, None]
        x = mean.real * cos + depth * sin
        far_side = mean.real * sin > 0
        # The far contour follows the visible outline: the edge of an ellipse from the point to the front (depth 0).
        outline = depth * sin + np.sign(sin) * np.hypot(mean.real * cos, np.minimum(depth, 0) * sin)
        x = np.where(far_side & np.isin(np.arange(len(scheme)), scheme.contour), outline, x)
        hidden_from = np.interp(abs(mean.real), [0.05, 0.45], _HIDDEN_FROM_YAW[::-1])
        hidden = far_side & (abs(mean.real) > 0.02) & (abs(yaws)[:, None] >= hidden_from)
        return cls(yaws, x + 1j * mean.imag, hidden)

    def fit(self, shape: Array) -> tuple[int, Frame, Array]:
        """The view that fits a shape best, its place in the image, and what is left over in face sizes."""
        fit = fit_similarity(self.views, shape)
        misfit = np.nansum(abs(fit.to_image(self.views) - shape) ** 2, axis=1)
        # A view that hides the unlabelled points explains why they have no label.
        view = int((misfit * (1 + 10 * (np.isnan(shape) & ~self.hidden).mean(1))).argmin())
        frame = Frame(fit.centre[view, 0], fit.axis[view, 0])
        return view, frame, frame.to_face(shape) - self.views[view]

    def complete(self, shape: Array) -> Array:
        """Give unlabelled points their place in the best view, moved as the labelled points near them are."""
        missing = np.isnan(shape)
        if not missing.any():
            return shape
        view, frame, residual = self.fit(shape)
        guess = self.views[view] + interpolate(self.views[view, ~missing], residual[~missing], self.views[view])
        return np.where(missing, frame.to_image(guess), shape)

    def visible(self, shape: Array) -> Array:
        """For a complete shape, whose best view is the one that it correlates with most.

        A point that the next view would hide is seen edge-on, and labellers already leave it out.
        """
        view = int(abs(self._unit_views @ (shape - shape.sum() / len(shape))).argmax())
        return ~self.hidden[max(view - 1, 0) : view + 2].any(0)

    @cached_property
    def _unit_views(self) -> Array:
        centred = self.views - self.views.mean(1, keepdims=True)
        return centred.conj() / np.linalg.norm(centred, axis=1, keepdims=True)
