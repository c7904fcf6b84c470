"""Where an aligned crop lies in its photo, and cutting it."""

from typing import Literal

import cv2
import numpy as np

from facelm.core.errors import FacelmError, finite_number
from facelm.core.geometry import Array, Frame, bounding_box, box_frame, fit_similarity, to_complex
from facelm.core.picture import Picture, centred_grid
from facelm.core.schemes import Scheme, mean_shape

Style = Literal["arcface", "ffhq", "box"]
SIZES = {"arcface": 112, "ffhq": 256, "box": 256}
MARGIN = 0.25  # Face sizes on each side.
# InsightFace's template in a crop of 112 px: the eyes, the nose tip and the mouth's corners, from the image's left.
_ARCFACE = to_complex(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)
_SIDES = range(8, 4097)
_SAMPLES = 3  # Of the photo for each pixel of a reduced crop, each way.


def crop_grid(shape: Array, scheme: Scheme, style: Style, size: int, margin: float = MARGIN) -> Frame:
    """From the crop's pixels to the photo's, for points (L,) in the photo."""
    if style == "box":
        return centred_grid(_upright_box(shape, scheme), size / (1 + 2 * margin), size)
    eyes = _eyes(shape, scheme)
    mouth = shape[list(scheme.mouth_corners)]
    if style == "arcface" and scheme.nose_tip is not None:
        own = np.array([*eyes, shape[scheme.nose_tip], *mouth])
        if (~np.isnan(own)).sum() < 3:
            raise FacelmError("the eyes, nose and mouth are not labelled")
        fit = fit_similarity(own, _arcface_template(size))
        return Frame(complex(fit.to_face(0)[0]), complex(1 / fit.axis[0]))
    # As FFHQ's download script places its square (Karras et al. 2019, appendix C).
    across, down = eyes[1] - eyes[0], mouth.mean() - eyes.mean()
    direction = across - 1j * down
    if not abs(direction) > 0:
        raise FacelmError("the eyes and mouth are not labelled")
    half = direction / abs(direction) * max(2 * abs(across), 1.8 * abs(down))
    return centred_grid(Frame(complex(eyes.mean() + 0.1 * down), complex(2 * half)), size, size)


def _arcface_template(size: int) -> Array:
    """As InsightFace does: a size that 112 does not divide is one of 128, which has 8 px more on each side."""
    return _ARCFACE * size / 112 if size % 112 == 0 else (_ARCFACE + 8) * size / 128


def checked_size(scheme: Scheme, style: str, size: int | None, margin: float) -> int:
    if (size is not None and size not in _SIDES) or not 0 <= finite_number("margin", margin) <= 5:
        raise FacelmError(f"a crop's size is {_SIDES[0]} to {_SIDES[-1]} pixels, and its margin 0 to 5")
    if style not in SIZES:
        raise FacelmError(f"the style is one of {', '.join(SIZES)}, not {style!r}")
    has_features = (scheme.pupils or scheme.eye_corners) and scheme.mouth_corners
    if style != "box" and not (has_features and (style == "ffhq" or scheme.nose_tip is not None)):
        needs = "pupils and mouth_corners" + (" and nose_tip" if style == "arcface" else "")
        raise FacelmError(f"the scheme {scheme.name} does not declare {needs}; --style box aligns to its mean shape")
    return int(size or SIZES[style])


def cut_crop(picture: Picture, grid: Frame, size: int, style: Style) -> Array:
    """RGB (size, size, 3). Beyond the photo it is black for arcface and mirrored for ffhq, as in those projects."""
    border = {"arcface": cv2.BORDER_CONSTANT, "ffhq": cv2.BORDER_REFLECT_101, "box": cv2.BORDER_REPLICATE}[style]
    if abs(grid.axis) <= 1:
        return picture.crop(grid, size, size, border=border, interpolation=cv2.INTER_CUBIC)
    # Averaging several samples for each pixel, under a smooth window, leaves nothing to alias.
    fine = grid.then(Frame((1 / _SAMPLES - 1) * (0.5 + 0.5j), 1 / _SAMPLES))
    samples = picture.crop(fine, _SAMPLES * size, _SAMPLES * size, border=border)
    smoothed = cv2.GaussianBlur(samples, (7, 7), min(abs(grid.axis) - 0.9, 1.1))
    return cv2.resize(smoothed, (size, size), interpolation=cv2.INTER_AREA)


def _eyes(shape: Array, scheme: Scheme) -> Array:
    """Their centres, the one on the left of an upright photo first."""
    groups = [list(group) for group in scheme.pupils or [(corner,) for corner in scheme.eye_corners]]
    if scheme.mean:
        groups.sort(key=lambda group: mean_shape(scheme)[group].real.mean())
    return np.array([shape[group].mean() for group in groups])


def _upright_box(shape: Array, scheme: Scheme) -> Frame:
    """The square around the points, turned as the scheme's mean shape has to be to fit them."""
    turn = np.exp(1j * np.angle(fit_similarity(mean_shape(scheme), shape).axis[0])) if scheme.mean else 1
    x0, y0, x1, y1 = box = bounding_box(shape / turn)
    return Frame(complex(box_frame(box).centre * turn), complex(max(x1 - x0, y1 - y0, 1) * turn))
