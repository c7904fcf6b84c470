"""Learning where another scheme's points sit in a borrowed detector's frames."""

import numpy as np

from facelm.detect.detector import Detector, detect
from facelm.geometry import Array, face_frame
from facelm.picture import Picture
from facelm.progress import parallel
from facelm.training.faces import FaceSet, TrainingFace

_MOST_FACES, _SHARE_NEEDED = 300, 0.7
_WITHIN, _SIZES = 0.6, (0.2, 2.0)  # In units of a detection: how far off and how large the points may be.


def learn_placement(detector: Detector, faces: FaceSet) -> Array | None:
    """The median centre and axis of the labelled faces within their detections, or None if too few are found."""

    def place(face: TrainingFace) -> Array:
        centre, axis = face_frame(face.shape, faces.mean)
        found = detect(Picture.of(face.pixels), detector, max(24, abs(axis[0]) / _SIZES[1]))
        centres, axes = (centre - found.centres) / found.axes, axis / found.axes
        fits = (found.scores > 0.5) & (abs(centres) < _WITHIN) & (abs(axes) > _SIZES[0]) & (abs(axes) < _SIZES[1])
        return np.stack([centres, axes], axis=1)[fits][:1]

    some = faces.faces[:: 1 + len(faces) // _MOST_FACES]
    placed = np.concatenate(list(parallel(place, some, "placing the points")))
    if len(placed) < _SHARE_NEEDED * len(some):
        return None
    return np.median(placed.real, axis=0) + 1j * np.median(placed.imag, axis=0)
