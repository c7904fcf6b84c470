"""What `train-svm` learns."""

from dataclasses import dataclass

from facelm.core.geometry import Array

LANES = 16  # Each pose's classes are padded to a multiple of this.


@dataclass(frozen=True)
class ShapeModel:
    """One pose's local Gaussians (section 4.2) and rules (section 4.3)."""

    mean: Array  # (L,) in face sizes
    basis_counts: Array  # (L,)
    bases: Array  # (L, K, 3) The landmarks at the origin and at the ends of the two axes.
    gaussians: Array  # (L, K, 5) The local mean (u, v), and the precision's uu, uv and vv.
    rules: Array  # (L, 2, L) int8: 1 if the first landmark is right of (or below) the second, -1 if left (or above).


@dataclass(frozen=True)
class GibbsModel:
    poses: tuple[ShapeModel, ...]
    weights: Array  # (384, poses × padded classes). A pose's classes are its landmarks, then the background.
    biases: Array
    unary_weight: float
    face_pixels: int
    cell_pixels: int
    working_pixels: int
    scales: Array

    @property
    def columns_a_pose(self) -> int:
        return len(self.biases) // len(self.poses)
