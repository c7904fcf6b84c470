"""What the training stages share: reading labelled photos and scenery into memory."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array
from facelm.core.head import Head
from facelm.core.records import Annotation, LabelFrame
from facelm.core.schemes import mean_shape
from facelm.core.settings import Config
from facelm.io import artifacts
from facelm.io.datasets import Dataset, check_photos, load_datasets, with_mean
from facelm.io.files import PathLike, Paths, as_list, find_images
from facelm.io.labels.csv_points import read_covered
from facelm.io.matching import match_names
from facelm.io.photos import open_picture
from facelm.io.replacement import check_output, unless_artifact_of
from facelm.io.toml import ConfigLike, Schemes, as_config, builtin_schemes
from facelm.runtime.threads import parallel
from facelm.training.faces import FaceSet, TrainingFace

log = logging.getLogger(__name__)
FEWEST_PHOTOS = 4
FACE_PIXELS, _BACKGROUND_PIXELS, _MOST_BACKGROUNDS = 140, 640, 3000


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset
    config: Config

    @classmethod
    def read(
        cls,
        datasets: Paths,
        scheme: Schemes = (),
        config: ConfigLike = None,
        label_frame: LabelFrame | None = None,
        root: PathLike | None = None,
    ) -> TrainingData:
        """Every label file and every photo's header is checked here, before the long work."""
        settings, paths = as_config(config), as_list(datasets)
        dataset = check_photos(load_datasets(paths, scheme, label_frame=label_frame, root=root), label_frame)
        if (photos := len({face.image for face in dataset.annotations})) < FEWEST_PHOTOS:
            raise FacelmError(
                f"{paths[0]}: {photos} labelled photos; training needs {FEWEST_PHOTOS}, and does well from 40"
            )
        log.info("%d faces with %d points (%s)", len(dataset.annotations), len(dataset.scheme), dataset.scheme.name)
        return cls(dataset, settings)

    @classmethod
    def for_stage(
        cls,
        kinds: Sequence[str],
        output: PathLike,
        overwrite: bool,
        datasets: Paths,
        scheme: Schemes,
        config: ConfigLike,
        label_frame: LabelFrame | None,
        root: PathLike | None,
    ) -> TrainingData:
        check_output(output, as_list(datasets), overwrite, unless_artifact_of(*kinds))
        return cls.read(datasets, scheme, config, label_frame, root)

    def with_faces(self, annotations: list[Annotation]) -> TrainingData:
        return replace(self, dataset=replace(self.dataset, annotations=annotations))

    def with_own_mean(self) -> TrainingData:
        """Measure the mean shape again, unless the scheme is built in or has depths that go with its mean."""
        scheme = self.dataset.scheme
        if scheme.name in builtin_schemes() or scheme.depth:
            return self
        return replace(self, dataset=replace(self.dataset, scheme=with_mean(scheme, self.dataset.annotations)))

    def with_covered(self, path: PathLike | None) -> TrainingData:
        """Take the flags of a CSV file, for the photos that it names and that have one labelled face."""
        if not path:
            return self
        flags, faces = read_covered(path), self.dataset.annotations
        names = match_names((os.path.abspath(face.image) for face in faces), flags).names
        if not names:
            raise FacelmError(f"{path}: names none of the labelled photos")
        points = np.arange(len(self.dataset.scheme))
        own = (names.get(os.path.abspath(face.image)) for face in faces)
        return self.with_faces(
            [face._replace(covered=np.isin(points, flags[name])) if name else face for face, name in zip(faces, own)]
        )

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.config.seed)

    def faces(self, most_pixels: float = FACE_PIXELS, *, colour: bool = False) -> FaceSet:
        scheme = self.dataset.scheme
        head, mean = Head.of(scheme), mean_shape(scheme)

        def cut(face: Annotation) -> TrainingFace:
            own = TrainingFace.cut(open_picture(face.image, colour=colour), face.shape, head, mean, most_pixels)
            return replace(own, part=face.part, covered=face.covered)

        faces = list(parallel(cut, self.dataset.annotations, "reading photos"))
        if len({face.origin for face in faces}) < 2:
            raise FacelmError(f"{self.dataset.annotations[0].image}: all the labelled faces are copies of this one")
        return FaceSet(scheme, faces)

    def header(self, kind: str, faces: FaceSet, backgrounds: Sequence[Array] = (), *sources: str) -> artifacts.Header:
        inputs = artifacts.fingerprint([faces.shapes, [face.origin for face in faces.faces], *backgrounds])
        sources = (
            *self.dataset.sources,
            *sources,
            *([f"{len(backgrounds)} photos without faces"] if backgrounds else []),
        )
        settings = self.config.recorded(*([kind] if hasattr(self.config, kind) else []))
        return artifacts.Header(
            kind, faces.scheme, settings, inputs, sources, tuple(filter(None, [self.config.licence]))
        )


def read_backgrounds(paths: Paths, *, colour: bool = False) -> list[Array]:
    def read(path: str) -> Array:
        picture = open_picture(path, colour=colour)
        return picture.reduced(max(1, max(picture.width, picture.height) / _BACKGROUND_PIXELS))[0]

    images = list(find_images(as_list(paths)))
    if paths and not images:
        raise FacelmError(f"{as_list(paths)[0]}: holds no photos")
    return list(parallel(read, images[:: 1 + len(images) // _MOST_BACKGROUNDS], "reading backgrounds"))
