"""Shapes that wait on disk, so that a crowd in each of many photos does not fill the memory."""

from typing import IO

import numpy as np

from facelm.core.geometry import Array


class ShapeSpool:
    def __init__(self, file: IO[bytes], points: int) -> None:
        self._file, self.points = file, points

    def append(self, points: Array) -> None:
        """One shape as (L, 2) coordinates, or several."""
        self._file.write(points.tobytes())

    def mapped(self) -> Array:
        """(N, L, 2) It outlasts the file, and takes memory only where it is read."""
        self._file.flush()
        return np.asarray(np.memmap(self._file, float, "c").reshape(-1, self.points, 2))

    def __getitem__(self, rows: Array | list[int]) -> Array:
        """(N, L). The file is mapped anew each time, so that what has been read does not stay."""
        self._file.flush()
        return np.asarray(np.memmap(self._file, complex, "r").reshape(-1, self.points)[rows])
