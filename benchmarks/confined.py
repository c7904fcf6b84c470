"""Usage: python -m benchmarks.confined CLIP [confine]. Prints `Tracker`'s milliseconds a frame.

With "confine", the process is held to one core after NumPy and OpenCV have started their threads.
"""

import os
import sys
import time
from pathlib import Path

import facelm
from benchmarks.video_speed import frames_of

if __name__ == "__main__":
    frames, tracker = frames_of(Path(sys.argv[1]), 300), facelm.Tracker()
    tracker(frames[0])
    for thread in os.listdir("/proc/self/task") if sys.argv[2:] else ():
        os.sched_setaffinity(int(thread), [0])
    start = time.perf_counter()
    for frame in frames:
        tracker(frame)
    print(1000 * (time.perf_counter() - start) / len(frames))
