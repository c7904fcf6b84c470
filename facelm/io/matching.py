"""Matching photos to the names in a box or label file, by longest path suffix without the extension."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from facelm.io.files import IMAGE_SUFFIXES, split_suffix


class Matches(NamedTuple):
    names: dict[str, str]  # Each matched photo's name.
    ambiguous: dict[str, str]  # For photos that could not be told apart: why.
    elsewhere: dict[str, str]  # For photos whose only namesake is in another folder: that one.


def match_names(photos: Iterable[str], names: Iterable[str], written: Mapping[str, str] | None = None) -> Matches:
    """A name goes to one photo only: the one that shares the most folders with it. Letter case only breaks ties.

    If the names have been made absolute, `written` has each as its file gives it.
    """
    matches = Matches({}, {}, {})
    for _, own_photos, own_names in _grouped(dict.fromkeys(photos), dict.fromkeys(names), _stem):
        if len(own_photos) == len(own_names) == 1:
            matches.names[own_photos[0]] = own_names[0]
        elif own_photos and own_names:
            _match_folders(own_photos, own_names, 1, matches)
    for photo, name in list(matches.names.items()):
        stated = written[name] if written else name
        if photo != name and contradict(photo, stated) and os.path.realpath(photo) != os.path.realpath(name):
            del matches.names[photo]
            matches.elsewhere[photo] = stated
    return matches


def contradict(one: str, other: str) -> bool:
    """Whether two paths name different folders at the same place, counted from their ends."""
    return any(ours != theirs for ours, theirs in zip(_folders(one), _folders(other)))


def _folders(path: str) -> list[str]:
    """From the innermost outward."""
    parts = posixpath.normpath(path.replace("\\", "/")).split("/")[-2::-1]
    return [_folded(part) for part in parts if part not in ("", "..")]


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def _file_name(path: str) -> str:
    return path[max(path.rfind("/"), path.rfind("\\")) + 1 :]


def _stem(path: str) -> str:
    name = _file_name(path).strip()
    stem, suffix = split_suffix(name)
    return _folded(stem if suffix in IMAGE_SUFFIXES else name)


def _folder(path: str, depth: int) -> str | None:
    folders = _folders(path)
    return folders[depth - 1] if depth <= len(folders) else None


def _grouped(
    photos: Iterable[str], names: Iterable[str], key: Callable[[str], Hashable]
) -> Iterator[tuple[Hashable, list[str], list[str]]]:
    groups: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, paths in enumerate((photos, names)):
        for path in paths:
            groups[key(path)][side].append(path)
    return ((value, *sides) for value, sides in groups.items())


def _match_folders(photos: list[str], names: list[str], depth: int, matches: Matches) -> None:
    """These all share `depth` parts."""
    other_photos, other_names, folders_count = [], [], False
    for folder, own_photos, own_names in _grouped(photos, names, lambda path: _folder(path, depth)):
        if folder is not None and own_photos and own_names:
            _match_folders(own_photos, own_names, depth + 1, matches)
            folders_count = True
        else:
            other_photos += own_photos
            other_names += own_names
    ends_here = any(_folder(path, depth) is None for path in other_photos + other_names)
    # Where folders have told namesakes apart, two different folders mean two different photos.
    if ends_here or not folders_count:
        _match_rest(other_photos, other_names, matches)


def _match_rest(photos: list[str], names: list[str], matches: Matches) -> None:
    ties: tuple[Callable[[str], Hashable], ...] = (
        lambda _: None,
        lambda path: _folded(_file_name(path)),
        _file_name,
        str,
    )
    for key in ties:
        groups, photos, names = _grouped(photos, names, key), [], []
        for _, own_photos, own_names in groups:
            if len(set(map(posixpath.normpath, own_photos))) == len(own_names) == 1:
                matches.names.update(dict.fromkeys(own_photos, own_names[0]))
            else:
                photos += own_photos
                names += own_names
    for photo in photos if names else ():
        rival = photos[1] if photo == photos[0] and len(photos) > 1 else photos[0]
        tie = f"{names[0]} or {names[1]}" if len(names) > 1 else f"{names[0]}, and so could {rival}"
        matches.ambiguous[photo] = f"ambiguous: it could be {tie}; add folders to the names"
