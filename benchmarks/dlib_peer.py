"""dlib's HOG detector and stock 68-point model, as a user's script would run them.

Usage: python dlib_peer.py UPSAMPLINGS PHOTO...
"""

import json
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dlib


class Dlib:
    def __init__(self) -> None:
        models = find_spec("face_recognition_models")
        assert models and models.origin
        self._detector = dlib.get_frontal_face_detector()
        self._predictor = dlib.shape_predictor(
            str(Path(models.origin).parent / "models/shape_predictor_68_face_landmarks.dat")
        )

    def photo(self, path: str, upsamplings: int) -> list[list[tuple[int, int]]]:
        pixels = dlib.load_grayscale_image(path)  # Quicker than colour, for the same landmarks.
        return [
            [(p.x, p.y) for p in self._predictor(pixels, box).parts()] for box in self._detector(pixels, upsamplings)
        ]

    def own_box(self, pixels: Any, box: Sequence[float]) -> Sequence[float]:
        """The predictor was trained on its detector's boxes, so it gets the one centred in `box` if there is one."""
        given = dlib.rectangle(*map(round, box))
        for own in self._detector(pixels, 1):
            if given.contains(own.center()) and own.contains(given.center()):
                return own.left(), own.top(), own.right(), own.bottom()
        return box

    def predict(self, pixels: Any, box: Sequence[float]) -> Any:
        return self._predictor(pixels, dlib.rectangle(*map(round, box)))


if __name__ == "__main__":
    peer = Dlib()
    for photo in sys.argv[2:]:
        print(json.dumps(peer.photo(photo, int(sys.argv[1]))))
