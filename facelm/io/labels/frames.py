"""Moving labels into the frame in which a viewer shows their photo. Many tools ignore EXIF rotation."""

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, fit_similarity
from facelm.core.records import Annotation, LabelFrame
from facelm.io.photos import PhotoInfo

_UPRIGHT_DEGREES = 50
_MIRRORED = 2  # The EXIF orientation that leaves a face upright, so that its labels cannot tell.


def in_shown_frame(face: Annotation, photo: PhotoInfo, upright: Array | None, frame: LabelFrame | None) -> Annotation:
    """`upright` is an upright face's shape, if that is known. `frame` is what the user says."""
    shown_size, stated = (photo.width, photo.height), face.size if face.size and all(face.size) else None
    if stated and stated not in (shown_size, photo.stored_size):
        raise FacelmError(f"{face.source}: labelled at {stated}, but {face.image} is {shown_size} pixels")
    as_shown = face._replace(frame="shown", size=None)
    if photo.orientation == 1 or (frame or face.frame) == "shown":
        return as_shown
    as_stored = as_shown._replace(shape=photo.to_shown(face.shape))
    if frame or face.frame == "stored":
        return as_stored
    size_tells = stated is not None and shown_size != photo.stored_size

    def is_plainly(candidate: Annotation, size: tuple[int, int]) -> bool:
        if upright is None or photo.orientation == _MIRRORED:
            return size_tells and stated == size
        roll = np.angle(fit_similarity(upright, candidate.shape).axis[0], deg=True)
        return abs(roll) < _UPRIGHT_DEGREES and (stated == size or not size_tells)

    if is_plainly(as_shown, shown_size):
        return as_shown
    if (face.frame == "probably stored" or size_tells) and is_plainly(as_stored, photo.stored_size):
        return as_stored
    raise FacelmError(
        f"{face.source}: {face.image} has EXIF orientation {photo.orientation}, and these labels may ignore it; "
        "pass --label-frame stored if they were made on the unrotated pixels, or --label-frame shown if not"
    )
