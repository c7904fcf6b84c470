"""OpenCV's YuNet as the detector, for users who have its file."""

from threading import Lock

import cv2
import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, Frame, to_complex
from facelm.core.picture import Picture
from facelm.methods.detect.candidates import FACE_IN_BOX, Candidates

_SMALLEST_PIXELS = 24  # The size at which it sees the smallest face asked for.
_LEAST_SCORE = 0.6
_OUTPUTS = [f"{name}_{stride}".encode() for name in ("cls", "obj", "bbox", "kps") for stride in (8, 16, 32)]
_SEES_UP_TO = 300  # Pixels. Larger faces need a second, coarser look.


class YuNet:
    def __init__(self, content: bytes, name: str, least_score: float = _LEAST_SCORE) -> None:
        self._lock = Lock()
        try:
            if not all(output in content for output in _OUTPUTS):
                raise cv2.error
            graph, nothing = np.frombuffer(content, np.uint8), np.zeros(0, np.uint8)
            self._network = cv2.FaceDetectorYN.create("onnx", graph, nothing, (320, 320), least_score)
            self._network.detect(np.zeros((320, 320, 3), np.uint8))
        except cv2.error:
            raise FacelmError(
                f"{name}: not OpenCV's YuNet, which is the only .onnx detector that facelm runs"
            ) from None

    def detect(self, picture: Picture, smallest: float) -> Candidates:
        finest, coarsest = smallest / _SMALLEST_PIXELS, min(picture.width, picture.height) / _SEES_UP_TO
        looks = [self._look(picture, step) for step in ([finest, coarsest] if coarsest > 1.5 * finest else [finest])]
        return Candidates(*map(np.concatenate, zip(*looks))).distinct(0.4, 3.0)

    def boxes(self, picture: Picture, step: float) -> tuple[Array, Array, Array, Array]:
        """In the photo reduced by `step`: each face's two corners and its roll, all complex, and its score."""
        pixels, grid = picture.resized(step)
        with self._lock:
            self._network.setInputSize(pixels.shape[1::-1])
            rows = self._network.detect(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1]
        rows = np.zeros((0, 15)) if rows is None else rows
        corner, extent, right_eye, left_eye, _, right_mouth, left_mouth = to_complex(rows[:, :14].reshape(-1, 7, 2)).T
        # From the eyes to the mouth, unlike from eye to eye, gives a profile's roll too.
        roll = np.exp(1j * np.angle((right_mouth + left_mouth - right_eye - left_eye) / 1j))
        return grid.to_image(corner), grid.to_image(corner + extent), roll, rows[:, 14]

    def _look(self, picture: Picture, step: float) -> Candidates:
        first, last, roll, scores = self.boxes(picture, step)
        axes = roll * ((last - first).real + (last - first).imag) / 2
        return Candidates(*Frame((first + last) / 2, axes).then(FACE_IN_BOX), scores)
