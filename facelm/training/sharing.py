"""What a training run tells the processes that draw its batches."""

import math
import mmap

import numpy as np
from numpy.typing import DTypeLike

from facelm.core.geometry import Array


def shared_zeros(shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
    """An array whose later changes a forked process sees too."""
    return np.frombuffer(mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape)
