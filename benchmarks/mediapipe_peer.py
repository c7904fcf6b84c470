"""MediaPipe's Face Mesh, in an environment of its own. Reads a request as JSON, and prints meshes and seconds.

A request has `photos`, as [[photo, box or null], ...], or `frames`, the path of an array of RGB frames to track,
or a `video`, of which only the seconds are wanted.
"""

import json
import sys
import time
from typing import Any

import cv2
import mediapipe
import numpy as np

CROP = 2.2  # Box sizes around a given box.
CROP_PIXELS = 384


def meshes(finder: Any, pixels: Any, box: list[float] | None = None) -> list[Any]:
    """For each face, x, y and depth, in pixels."""
    corner, extent = np.zeros(2), np.array(pixels.shape[1::-1], float)
    if box:
        extent[:] = CROP * (box[2] - box[0] + box[3] - box[1]) / 2
        corner = (np.add(box[:2], box[2:]) - extent) / 2
        matrix = np.c_[np.eye(2), -corner] * CROP_PIXELS / extent[0]
        pixels = cv2.warpAffine(pixels, matrix, (CROP_PIXELS, CROP_PIXELS))
    start = time.perf_counter()
    faces = finder.process(pixels).multi_face_landmarks or []
    SECONDS["fitting"] += time.perf_counter() - start
    scale, shift = np.r_[extent, extent[0]], np.r_[corner - 0.5, 0]
    return [
        (shift + scale * [(point.x, point.y, point.z) for point in face.landmark]).round(2).tolist() for face in faces
    ]


def decoded(photo: str) -> Any:
    start = time.perf_counter()
    pixels = cv2.cvtColor(cv2.imread(photo), cv2.COLOR_BGR2RGB)
    SECONDS["decoding"] += time.perf_counter() - start
    return pixels


SECONDS = {"decoding": 0.0, "fitting": 0.0}

if __name__ == "__main__":
    request = json.load(sys.stdin)
    # A tracker that is told of one face does not look for others.
    finder = mediapipe.solutions.face_mesh.FaceMesh(
        static_image_mode="photos" in request,
        max_num_faces=20 if "photos" in request else request.get("faces", 1),
        refine_landmarks=request["refined"],
        min_detection_confidence=0.3,
    )
    if "photos" in request:
        found = [meshes(finder, decoded(photo), box) for photo, box in request["photos"]]
    elif "video" in request:
        found, reader, start = [], cv2.VideoCapture(request["video"]), time.perf_counter()
        while (frame := reader.read()[1]) is not None:
            finder.process(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
        SECONDS["fitting"] = time.perf_counter() - start
    else:
        found = [meshes(finder, frame) for frame in np.load(request["frames"])]
    json.dump(SECONDS | {"meshes": found}, sys.stdout)
