"""MediaPipe's Face Mesh as a teacher. It runs under an older Python, so it imports nothing of facelm.

It reads photos' names as lines, and prints for each the eye points of its face, if it has one.
"""

import json
import sys

import cv2
import mediapipe

# For the right eye, then the left: its corners, the middle of its upper and lower lid, and its iris. Then the lips.
POINTS = (33, 133, 159, 145, 468, 263, 362, 386, 374, 473, 13)

if __name__ == "__main__":
    finder = mediapipe.solutions.face_mesh.FaceMesh(static_image_mode=True, refine_landmarks=True)
    for line in sys.stdin:
        pixels = cv2.imread(line.rstrip("\n"))[..., ::-1]
        margin = max(0, 400 - len(pixels)) * len(pixels) // 1000  # It misses faces that fill a small photo.
        pixels = cv2.copyMakeBorder(pixels, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
        (height, width), faces = pixels.shape[:2], finder.process(pixels).multi_face_landmarks
        points = [faces[0].landmark[number] for number in POINTS] if faces else []
        print(json.dumps([(point.x * width - margin - 0.5, point.y * height - margin - 0.5) for point in points]))
