"""`check`."""

from facelm.core.records import LabelFrame
from facelm.evaluation.checks import Finding, find_problems
from facelm.io.datasets import in_shown_frames, load_datasets
from facelm.io.files import PathLike, Paths, as_list
from facelm.io.toml import Schemes


def check(
    datasets: Paths, *, scheme: Schemes = (), label_frame: LabelFrame | None = None, root: PathLike | None = None
) -> list[Finding]:
    """The labels that are probably wrong, the likeliest first."""
    dataset, photos = in_shown_frames(
        load_datasets(as_list(datasets), scheme, label_frame=label_frame, root=root, compact=True), label_frame
    )
    sizes = {face.image: face.size for face in dataset.annotations if face.size}
    return find_problems(
        dataset.annotations, dataset.scheme, sizes | {image: info[:2] for image, info in photos.items()}
    )
