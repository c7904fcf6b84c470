"""Training the landmark network, and its teacher."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from facelm.core.geometry import Array, frame_of
from facelm.core.picture import Picture
from facelm.core.settings import NetworkSettings
from facelm.methods.network.descent import Checkpoint, Task, descend
from facelm.methods.network.device import in_pieces
from facelm.methods.network.export import exported
from facelm.methods.network.face_examples import FaceExample
from facelm.methods.network.landmark_batches import LandmarkBatches
from facelm.methods.network.landmark_module import IN_BYTES, LandmarkModule
from facelm.methods.network.landmark_objective import Objective
from facelm.methods.network.landmarks import FACE_PIXELS, LandmarkNetwork, cut
from facelm.methods.network.teacher import Labels, TeacherTrunk, label, taught_faces
from facelm.methods.network.trunk import LONG_RUN, Trunk
from facelm.training.faces import FaceSet, TrainingFace


@dataclass(frozen=True)
class LandmarkTraining:
    faces: FaceSet
    held_out: FaceSet
    backgrounds: Sequence[Array]
    examples: Sequence[FaceExample]
    pretrained: Mapping[str, Array] | None
    seed: int

    def network(
        self, settings: NetworkSettings, checkpoint: Checkpoint, taught: Sequence[TrainingFace] = ()
    ) -> LandmarkNetwork:
        torch.manual_seed(self.seed)
        trunk = Trunk(self.pretrained, deep=True, frozen=self._samples(settings, taught) < LONG_RUN)
        graph = exported(self._trained(trunk, settings, checkpoint, taught), self._checks()[0], IN_BYTES)
        scheme = self.faces.scheme
        return LandmarkNetwork.uncalibrated(graph, self.faces.mean, scheme.mirror_order[: None if scheme.mirror else 0])

    def teach(
        self,
        unlabelled: Sequence[FaceExample],
        transformer: Mapping[str, Array],
        settings: NetworkSettings,
        checkpoint: Checkpoint,
        kept_labels: Checkpoint,
    ) -> list[TrainingFace]:
        """Train a teacher, and have it label these faces."""
        if stored := kept_labels.read():
            return taught_faces(unlabelled, Labels(**np.load(io.BytesIO(stored))), self.faces)
        torch.manual_seed(self.seed)
        teacher = self._trained(TeacherTrunk(transformer, self.pretrained), settings, checkpoint)
        labels, buffer = label(teacher, unlabelled, self.faces), io.BytesIO()
        np.savez(buffer, **labels._asdict())
        kept_labels.write(buffer.getvalue())
        return taught_faces(unlabelled, labels, self.faces)

    def _samples(self, settings: NetworkSettings, taught: Sequence[TrainingFace]) -> int:
        return min(settings.samples, settings.samples_per_face * (len(self.faces) + len(taught)))

    def _trained(
        self, trunk: nn.Module, settings: NetworkSettings, checkpoint: Checkpoint, taught: Sequence[TrainingFace] = ()
    ) -> LandmarkModule:
        objective = Objective(module := LandmarkModule(len(self.faces.mean), trunk), self.faces)
        batches = LandmarkBatches(self.faces, taught, settings, self.backgrounds, self.examples)
        (crops, truth), held_out = self._checks(), self.held_out.faces
        labelled, parts = (np.array([getattr(face, name) for face in held_out]) for name in ("labelled", "part"))

        def assess() -> str:
            points = in_pieces(module, torch.from_numpy(crops))[0].numpy()
            errors = 100 * abs(points[..., 0] + 1j * points[..., 1] - truth) / FACE_PIXELS
            means = (errors[labelled & (parts == part)[:, None]].mean() for part in np.unique(parts))
            return f"held-out error {', '.join(f'{mean:.2f}' for mean in means)}% of face size"

        steps = max(1, self._samples(settings, taught) // settings.batch)
        descend(objective, Task(batches.draw, objective.loss, assess), steps, settings.rate, self.seed, checkpoint)
        return module

    def _checks(self) -> tuple[Array, Array]:
        """The held-out faces' crops, and their points in those."""
        faces = self.held_out.faces
        crops, grids = zip(*(cut(Picture.of(face.pixels), frame_of(face.shape, self.faces.mean)) for face in faces))
        return np.stack(crops), np.array([grid.to_face(face.shape) for grid, face in zip(grids, faces)])
