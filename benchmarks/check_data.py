"""Usage: python3 benchmarks/check_data.py DATA [SET...]. Says what is missing. It needs nothing installed."""

import sys
from pathlib import Path
from typing import NamedTuple


class Part(NamedTuple):
    places: tuple[str, ...]  # Patterns; any one will do.
    official: int  # How many files match in the official download...
    least: int  # ...and in the smallest copy that serves.


class DataSet(NamedTuple):
    source: str
    parts: tuple[Part, ...]


def _part(pattern: str, official: int, least: int = 0, *others: str) -> Part:
    return Part((pattern, *others), official, least or official)


def _boxes(name: str) -> Part:
    return _part(
        f"300w/bounding_boxes/bounding_boxes_{name}.mat", 1, 1, f"300w/Bounding Boxes/bounding_boxes_{name}.mat"
    )


_300W = "https://ibug.doc.ic.ac.uk/resources/facial-point-annotations/"
_CONVERTED = "docs/data.md says how to lay it out."
SETS = {
    "300w": DataSet(
        f"Download lfpw.zip, helen.zip, afw.zip and ibug.zip from {_300W}, and unpack each into 300w/NAME. "
        "Unpack https://ibug.doc.ic.ac.uk/media/uploads/competitions/bounding_boxes.zip into 300w.",
        (
            _part("300w/lfpw/trainset/*.pts", 811, 800),
            _part("300w/helen/trainset/*.pts", 2000, 1950),
            _part("300w/lfpw/testset/*.pts", 224),
            _part("300w/afw/*.pts", 337),
            _part("300w/ibug/*.pts", 135),
            *map(_boxes, ("afw", "ibug", "lfpw_testset", "lfpw_trainset", "helen_trainset")),
        ),
    ),
    "imm": DataSet(
        "Unpack the IMM face database, from https://www2.imm.dtu.dk/~aam/datasets/datasets.html, into imm.",
        (_part("imm/*.asf", 240),),
    ),
    "cfp": DataSet(
        "Unpack cfp-dataset.zip, from http://www.cfpw.io/, so that cfp-dataset/Data exists.",
        (_part("cfp-dataset/Data/Fiducials/*/profile/*.txt", 2000, 1280, "cfp_profile/train/*.pts"),),
    ),
    "backgrounds": DataSet(
        "Put photos without faces, such as BSDS500's, into backgrounds.", (_part("backgrounds/*.*", 341, 40),)
    ),
    "merl_rav": DataSet(
        "Put MERL-RAV's merl_rav_labels folder here, and AFLW's photos anywhere under aflw.",
        (_part("merl_rav_labels/*/trainset/*.pts", 15449, 1, "merl_rav/train/labels.csv"),),
    ),
    "training": DataSet(
        "The bundled model's further training data; docs/data.md lists where each comes from.",
        (
            _part("WIDER_train/images/*/*.jpg", 12880, 3000),
            _part("wider_face_split/wider_face_train.mat", 1),
            _part("fairface/train/*.jpg", 86744, 7000),
            _part("imagenet/*.JPEG", 1000),
            _part("yunet.onnx", 1),
        ),
    ),
    "eyes": DataSet(
        f"MUCT, and CEW's faces with shut eyes; {_CONVERTED}",
        (_part("muct/jpg/*.jpg", 3755), _part("muct/muct76-opencv.csv", 1), _part("cew/*.jpg", 1192)),
    ),
    "wider": DataSet(f"WIDER FACE; {_CONVERTED}", (_part("wider/test_faces.csv", 1),)),
    "head_pose": DataSet(
        "Unpack AFLW2000-3D.zip, so that AFLW2000 exists.", (_part("AFLW2000/*.mat", 2000, 1, "head_pose/tune.csv"),)
    ),
    "fairface": DataSet(f"FairFace; {_CONVERTED}", (_part("fairface/test.csv", 1),)),
    "wings": DataSet(
        f"ml-morph's example photos; {_CONVERTED}", (_part("wings/wings.tps", 1), _part("wings/*.jpg", 58))
    ),
    "videos": DataSet(f"Short clips of people; {_CONVERTED}", (_part("videos/speech.mp4", 1),)),
}


def shortfalls(data: Path, name: str) -> list[str]:
    counts = ((part, max(len(list(data.glob(place))) for place in part.places)) for part in SETS[name].parts)
    return [
        f"{data / part.places[0]}: {count} files, where {part.official} are expected"
        for part, count in counts
        if count < part.least
    ]


def main(data: str, *wanted: str) -> None:
    missing = {name: shortfalls(Path(data), name) for name in wanted or SETS}
    for name, lines in missing.items():
        print(f"{name}: {'missing' if lines else 'there'}", *lines, *([SETS[name].source] if lines else []), sep="\n  ")
    sys.exit(any(missing.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
