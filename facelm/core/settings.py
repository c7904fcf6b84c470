"""Every setting and its default. A `--config` file has one table for each field of `Config`.

Lengths are in face sizes unless a name says pixels.
"""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

Count = Annotated[int, Meta(ge=1, le=10_000_000)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]
Share = Annotated[float, Meta(ge=0, le=1)]
Scales = Annotated[tuple[Annotated[float, Meta(ge=0.1, le=4)], ...], Meta(min_length=1)]
Cells = Annotated[tuple[Annotated[float, Meta(ge=0.004, le=0.3)], ...], Meta(min_length=1)]
Degrees = Annotated[float, Meta(ge=-360, le=360)]
Batch = Annotated[int, Meta(ge=8, le=1024)]
Rate = Annotated[float, Meta(gt=0, le=0.1)]
NEAR_ROLLS = (-25.0, 25.0, -50.0, 50.0)
Loss = Literal["l1", "l2", "map"]


@dataclass(frozen=True)
class DatabaseSettings:
    exemplars: Count = 8000  # At most this many, drawn toward unusual shapes.
    augment: bool = True  # Turn and distort the faces, which allows up to four exemplars of each and of its mirror.
    mirror: bool = True
    face_pixels: Annotated[int, Meta(ge=32, le=160)] = 80
    stride_pixels: Annotated[int, Meta(ge=2, le=6)] = 2  # A SIFT cell is two strides wide.
    reach: Positive = 0.15  # Features farther than this from every landmark are left out.
    branches: Annotated[tuple[Literal[16, 32, 48, 64], ...], Meta(min_length=1, max_length=3)] = (64, 16, 16)


@dataclass(frozen=True)
class WeightSettings:
    neighbours: Count = 200  # k
    shortlist: Count = 600
    sigma_spatial: Positive = 0.08  # σs in Eq. 3
    sigma_geometric: Positive = 0.03  # σg in Eq. 1
    smallest_weight: Share = 0.02


@dataclass(frozen=True)
class SearchSettings:
    rotations: Annotated[tuple[Degrees, ...], Meta(min_length=1)] = (0.0,)  # Degrees; each gets a set of voting maps.
    # While a fit is poor, start again turned by each of these. Unset: each method's own.
    retries: tuple[Degrees, ...] | None = None
    scales: Scales = (1.0,)
    shortlist: Count = 500
    top_exemplars: Count = 40  # k
    agreement: Positive = 0.2  # A match votes only if it puts the face's centre this near its exemplar's.
    sigma_geometric: Annotated[float, Meta(gt=0, le=0.2)] = 0.03  # σg, by which voting maps are smoothed.
    hypotheses: Count = 400
    kept_hypotheses: Count = 25
    weighted: bool = True  # If not, every match votes for every landmark with the same weight.
    regularize: bool = True
    joint_fit: bool = True
    realign: bool = True  # A rough first vote only places the face, for a second vote or for the refiner.
    follow_roll: bool = True  # If not, that second vote is upright however the first one turned.

    def rolls(self, own: tuple[float, ...] = NEAR_ROLLS) -> tuple[float, ...]:
        return own if self.retries is None else self.retries


@dataclass(frozen=True)
class SvmSettings:
    face_pixels: Annotated[int, Meta(ge=32, le=400)] = 100
    working_pixels: Annotated[int, Meta(ge=64, le=1024)] = 320  # The longer side of a photo without a box...
    scales: Scales = (0.31, 0.4, 0.5, 0.63, 0.79, 1.0, 1.26, 1.59, 2.0)  # ...times the best of these.
    cell_pixels: Annotated[int, Meta(ge=2, le=32)] = 5  # A HOG block is 4 × 4 cells.
    cost: Positive = 1.0  # C
    copies: Count = 2  # Jittered copies of each face.
    augment: bool = True  # All but the first are also distorted, blurred, shaded or partly covered.
    most_faces: Count = 1500  # Including mirror images.
    mirror: bool = True
    poses: Annotated[int, Meta(ge=1, le=3)] = 3
    hull_bases: Count = 6  # K
    rule_share: Share = 0.95
    rule_degrees: Weight = 5.0
    unary_weight: Positive = 1.0  # α


@dataclass(frozen=True)
class SamplingSettings:
    chains: Annotated[int, Meta(ge=2, le=256)] = 4
    burn_in: Annotated[int, Meta(ge=2, le=100_000)] = 60
    samples: Annotated[int, Meta(ge=2, le=100_000)] = 100  # For each chain, after burn-in.
    gaussian_weight: Annotated[float, Meta(ge=1e-4, le=100)] = 0.15  # α
    rule_weight: Weight = 0.25  # α
    rule_penalty: Annotated[float, Meta(gt=0, le=1)] = 0.1  # λ
    loss: Loss = "l1"
    exact: bool = False


@dataclass(frozen=True)
class RefinerSettings:
    cells: Cells = (0.13, 0.08, 0.052, 0.035, 0.025)  # The SIFT cell of each stage.
    samples: Count = 40_000  # Augmented copies of the faces...
    samples_per_face: Count = 150  # ...or so many of each, if that is fewer.
    starts: Count = 2  # For each copy.
    hidden: Annotated[tuple[Count, ...], Meta(min_length=1)] = (384, 256)
    epochs: Count = 4


@dataclass(frozen=True)
class PolisherSettings:
    tolerance: Annotated[float, Meta(ge=0.001, le=0.5)] = (
        0.05  # A confidence is the chance of being this near the label.
    )
    cells: Cells | None = None  # The SIFT cell of each stage. Unset: two, in proportion to the error that is left.
    samples: Count = 24_000
    samples_per_face: Count = 40
    starts: Count = 2
    hidden: Annotated[tuple[Count, ...], Meta(min_length=1)] = (128,)
    epochs: Count = 5


@dataclass(frozen=True)
class WordVoteSettings:
    samples: Count = 24_000
    samples_per_face: Count = 40
    scenes: Count = 2500  # Photos searched in each round of mining hard negatives.
    epochs: Count = 5


@dataclass(frozen=True)
class NetworkSettings:
    samples: Count = 960_000  # Augmented copies of the faces...
    samples_per_face: Count = 400  # ...or so many of each, if that is fewer.
    batch: Batch = 32
    rate: Rate = 0.004
    # The first so many datasets say where a point belongs; the others' labellers may differ. Unset: all of them.
    reference_datasets: Count | None = None


@dataclass(frozen=True)
class NetworkDetectorSettings:
    samples: Count = 960_000  # Crops of scenes...
    samples_per_face: Count = 200  # ...or so many for each face and scene, if that is fewer.
    batch: Batch = 48
    rate: Rate = 0.004


@dataclass(frozen=True)
class VerifierSettings:
    samples: Count = 800_000  # Crops of faces and of false proposals...
    samples_per_face: Count = 200  # ...or so many for each face and scene, if that is fewer.
    batch: Batch = 96
    rate: Rate = 0.003


@dataclass(frozen=True)
class EyeSettings:
    samples: Count = 900_000
    batch: Batch = 128
    rate: Rate = 0.004


@dataclass(frozen=True)
class DetectionSettings:
    min_face: Annotated[int, Meta(ge=12)] | None = None  # Pixels. Unset: the detector's own rule.
    max_faces: Count | None = None
    min_chance: Share = 0.5  # That a detection is a face.


@dataclass(frozen=True)
class TrackingSettings:
    smoothing: bool = True


@dataclass(frozen=True)
class Config:
    seed: Annotated[int, Meta(ge=0)] = 0
    licence: str = ""  # The training data's terms, which trained artifacts record.
    database: DatabaseSettings = DatabaseSettings()
    weights: WeightSettings = WeightSettings()
    search: SearchSettings = SearchSettings()
    svm: SvmSettings = SvmSettings()
    sampling: SamplingSettings = SamplingSettings()
    refiner: RefinerSettings = RefinerSettings()
    detector: WordVoteSettings = WordVoteSettings()
    polisher: PolisherSettings = PolisherSettings()
    network: NetworkSettings = NetworkSettings()
    network_detector: NetworkDetectorSettings = NetworkDetectorSettings()
    verifier: VerifierSettings = VerifierSettings()
    eyes: EyeSettings = EyeSettings()
    detection: DetectionSettings = DetectionSettings()
    tracking: TrackingSettings = TrackingSettings()

    def recorded(self, *tables: str) -> dict[str, Any]:
        """The seed and these tables, defaults included, as an artifact keeps them."""
        return {"seed": self.seed} | {name: asdict(getattr(self, name)) for name in tables}
