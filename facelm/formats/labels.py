"""Reading the labelled faces of a folder or an annotation file, and finding their photos."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

from facelm.errors import FacelmError
from facelm.files import IMAGE_SUFFIXES, PathLike, split_suffix, walk
from facelm.formats.asf import read_asf
from facelm.formats.coco import read_coco_labels
from facelm.formats.csv_faces import read_csv_labels
from facelm.formats.pts import read_pts
from facelm.formats.xml import read_xml_labels
from facelm.images import read_header
from facelm.records import Annotation

_SIDECARS = (".pts", ".asf")
_READERS: dict[str, Callable[[PathLike], Iterable[Annotation]]] = {
    ".xml": read_xml_labels,
    ".json": read_coco_labels,
    ".csv": read_csv_labels,
    ".tsv": read_csv_labels,
    ".txt": read_csv_labels,
}


def read_parts(datasets: Sequence[PathLike]) -> list[tuple[PathLike, list[Annotation]]]:
    """Each dataset's faces. The `.pts` or `.asf` files that are named from one folder, as by a wildcard, are one."""
    parts: list[tuple[PathLike, list[Annotation]]] = []
    for (folder, suffix), group in groupby(datasets, lambda path: (Path(path).parent, Path(path).suffix.lower())):
        paths = list(group)
        if suffix in _SIDECARS and all(Path(path).is_file() for path in paths):
            parts.append(
                (
                    paths[0] if len(paths) == 1 else folder,
                    list(_sidecars(*next(walk(str(folder))), [Path(path).name for path in paths])),
                )
            )
        else:
            parts += [(path, _read_dataset(path)) for path in paths]
    return parts


def _read_dataset(dataset: PathLike) -> list[Annotation]:
    """A photo that cannot be found keeps its likeliest path: scoring does not need it, and training says so."""
    path, suffix = Path(dataset), Path(dataset).suffix.lower()
    if not path.exists():
        raise FacelmError(f"{dataset}: no such file or folder")
    if path.is_dir():
        annotations = [face for prefix, names in walk(os.fspath(dataset)) for face in _sidecars(prefix, names, names)]
    elif suffix in _READERS:
        locate = cache(lambda name: _locate(name, path.parent))
        annotations = [face._replace(image=locate(face.image)) for face in _READERS[suffix](path)]
    else:
        raise FacelmError(f"{dataset}: not a dataset; give a folder of .pts or .asf files, or an .xml, .json or .csv")
    if not annotations:
        hint = (
            "no .pts or .asf files; if one file holds the labels, name that file" if path.is_dir() else "no landmarks"
        )
        raise FacelmError(f"{dataset}: {hint}")
    return annotations


def _sidecars(prefix: str, names: list[str], wanted: list[str]) -> Iterator[Annotation]:
    photos: dict[str, list[str]] = {}
    for name in names:
        stem, suffix = split_suffix(name)
        if suffix in IMAGE_SUFFIXES:
            photos.setdefault(stem, []).append(name)
    for name in wanted:
        stem, suffix = split_suffix(name)
        if suffix not in _SIDECARS:
            continue
        # "a.jpg.pts" names its photo in full, and "a.jpg.2.pts" is that photo's second face.
        unnumbered, number = split_suffix(stem)
        if number[1:].isdecimal() and split_suffix(unnumbered)[1] in IMAGE_SUFFIXES:
            stem = unnumbered
        photo, *others = photos.get(stem, [stem])
        if others:
            raise FacelmError(f"{prefix}{name}: could label {photo} or {others[0]}; name it {photo}{suffix}")
        if suffix == ".pts":
            yield Annotation(prefix + photo, read_pts(prefix + name), prefix + name)
        elif Path(prefix + photo).is_file():
            header = read_header(prefix + photo)
            yield Annotation(prefix + photo, read_asf(prefix + name, header.width, header.height), prefix + name)
        else:
            raise FacelmError(f"{prefix}{name}: its photo is missing; put it beside this file, with the same name")


def _locate(name: str, folder: Path) -> str:
    """Beside the annotation file, where CVAT and COCO exports put photos, or from the working folder."""
    places = (folder, folder / "images", folder / ".." / "images", "")
    candidates = [os.path.join(place, form) for form in {name: 0, name.replace("\\", "/"): 0} for place in places]  # noqa: PTH118
    return next(filter(os.path.isfile, candidates), candidates[0])
