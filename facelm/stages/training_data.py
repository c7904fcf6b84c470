"""What the training stages share: their options, and reading labelled photos into memory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from facelm.artifacts import Header, fingerprint
from facelm.datasets import Dataset, LabelFrame, check_photos, load_datasets
from facelm.errors import FacelmError
from facelm.files import Paths, as_list, find_images
from facelm.formats.toml import ConfigLike, as_config
from facelm.geometry import Array
from facelm.images import open_picture
from facelm.pose import Head
from facelm.progress import parallel
from facelm.records import Annotation
from facelm.settings import Config
from facelm.training.faces import FaceSet, TrainingFace

log = logging.getLogger(__name__)
FEWEST_PHOTOS = 4
_FACE_PIXELS, _BACKGROUND_PIXELS, _MOST_BACKGROUNDS = 140, 640, 3000


class TrainingOptions(TypedDict, total=False):
    scheme: Paths
    config: ConfigLike
    label_frame: LabelFrame | None
    overwrite: bool


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset
    config: Config

    @classmethod
    def read(cls, datasets: Paths, options: TrainingOptions) -> "TrainingData":
        """Every label file and every photo's header is checked here, before the long work."""
        config, paths = as_config(options.get("config")), as_list(datasets)
        dataset = check_photos(load_datasets(paths, as_list(options.get("scheme", ()))), options.get("label_frame"))
        if (photos := len({face.image for face in dataset.annotations})) < FEWEST_PHOTOS:
            raise FacelmError(
                f"{paths[0]}: {photos} labelled photos; training needs {FEWEST_PHOTOS}, and does well from 40"
            )
        log.info("%d faces with %d points (%s)", len(dataset.annotations), len(dataset.scheme), dataset.scheme.name)
        return cls(dataset, config)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.config.seed)

    def faces(self, most_pixels: float = _FACE_PIXELS, *, colour: bool = False) -> FaceSet:
        scheme = self.dataset.scheme
        head, mean = Head.of(scheme), scheme.mean_shape

        def cut(face: Annotation) -> TrainingFace:
            return TrainingFace.cut(open_picture(face.image, colour=colour), face.shape, head, mean, most_pixels)

        faces = list(parallel(cut, self.dataset.annotations, "reading photos"))
        if len({face.origin for face in faces}) < 2:
            raise FacelmError(f"{self.dataset.annotations[0].image}: all the labelled faces are copies of this one")
        return FaceSet(scheme, faces)

    def header(self, kind: str, section: str, faces: FaceSet, backgrounds: Sequence[Array] = ()) -> Header:
        inputs = fingerprint([faces.shapes, [face.origin for face in faces.faces], *backgrounds])
        sources = self.dataset.sources + ((f"{len(backgrounds)} photos without faces",) if backgrounds else ())
        return Header(
            kind,
            faces.scheme,
            self.config.recorded(section),
            inputs,
            sources,
            tuple(filter(None, [self.config.licence])),
        )


def read_backgrounds(paths: Paths) -> list[Array]:
    def read(path: str) -> Array:
        picture = open_picture(path)
        return picture.reduced(max(1, max(picture.width, picture.height) / _BACKGROUND_PIXELS))[0]

    images = list(find_images(as_list(paths)))
    if paths and not images:
        raise FacelmError(f"{as_list(paths)[0]}: holds no photos")
    return list(parallel(read, images[:: 1 + len(images) // _MOST_BACKGROUNDS], "reading backgrounds"))
