"""MediaPipe's Face Mesh, in an environment of its own. Reads [[photo, box or null], ...] and prints the meshes."""

import json
import sys
import time
from typing import Any

import cv2
import mediapipe
import numpy as np

CROP = 2.2  # Box sizes around a given box.
CROP_PIXELS = 384


def meshes(finder: Any, pixels: Any, box: list[float] | None) -> list[Any]:
    corner, extent = np.zeros(2), np.array(pixels.shape[1::-1], float)
    if box:
        extent[:] = CROP * (box[2] - box[0] + box[3] - box[1]) / 2
        corner = (np.add(box[:2], box[2:]) - extent) / 2
        matrix = np.c_[np.eye(2), -corner] * CROP_PIXELS / extent[0]
        pixels = cv2.warpAffine(pixels, matrix, (CROP_PIXELS, CROP_PIXELS))
    faces = finder.process(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)).multi_face_landmarks or []
    return [(corner + extent * [(point.x, point.y) for point in face.landmark]).tolist() for face in faces]


if __name__ == "__main__":
    finder = mediapipe.solutions.face_mesh.FaceMesh(
        static_image_mode=True, max_num_faces=20, min_detection_confidence=0.3
    )
    requests, start = json.load(sys.stdin), time.perf_counter()
    found = [meshes(finder, cv2.imread(photo), box) for photo, box in requests]
    json.dump({"seconds": time.perf_counter() - start, "meshes": found}, sys.stdout)
