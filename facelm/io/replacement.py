"""What an output may replace.

Without --overwrite, a command replaces only what loses nothing: its own untouched output, all of whose inputs the new
run covers too. Each kind of output says here what would be lost.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import h5py

from facelm.core.errors import FacelmError
from facelm.core.records import Record
from facelm.io import artifacts
from facelm.io.files import PathLike, as_path, file_fingerprint
from facelm.io.outputs import Sealed
from facelm.io.results.files import BY_REVIEW, SEALS, edits_of, required_format, stored_records
from facelm.io.stamps import Stamp, whole_stamp

type Loss = Callable[[Path], str | None]  # What replacing a file would lose, if anything.


def check_output(output: PathLike, inputs: Iterable[PathLike], overwrite: bool, loss: Loss) -> None:
    """Fail now, and not after the work. Not even `overwrite` lets an input be its own output."""
    path = Path(as_path(output))
    if path.exists() and not path.is_file():
        raise FacelmError(f"{output}: not a regular file; name the file to write")
    if path.exists() and any(os.path.exists(given) and path.samefile(given) for given in inputs):
        raise FacelmError(f"{output}: this is also an input; choose another output")
    folder = next((parent for parent in path.absolute().parents if parent.exists()), path.parent)
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise FacelmError(f"{output}: cannot write in {folder}")
    if not overwrite and path.exists() and path.stat().st_size and (lost := loss(path)):
        raise refusal(output, lost)


def refusal(output: PathLike, lost: str) -> FacelmError:
    return FacelmError(f"{output}: exists, and {lost}; choose another output or pass --overwrite")


def annotations(_: Path) -> str:
    """Exports are made to be edited, in tools that leave no sign of it."""
    return "may hold someone's annotations"


def unless_made_like(stamp: Stamp) -> Loss:
    """For pictures, videos, pages and tables."""

    def loss(path: Path) -> str | None:
        earlier = whole_stamp(path)
        if earlier is None or earlier.command != stamp.command:
            return f"is not the untouched output of `facelm {stamp.command}`"
        return None if stamp.covers(earlier) else "was made from other inputs"

    return loss


def unless_artifact_of(*kinds: str) -> Loss:
    """One stage's artifact may replace another of its kind, whole or damaged, because `make` relies on that."""

    def loss(path: Path) -> str | None:
        try:
            with artifacts.reading(path) as file:
                is_own = file.attrs.get("kind") in kinds
        except OSError:
            is_own = h5py.is_hdf5(path)
        return None if is_own else f"is not a {' or '.join(kinds)} artifact"

    return loss


def unless_trained_on(data: str) -> Loss:
    """For each file of a model's folder."""

    def loss(path: Path) -> str | None:
        with suppress(FacelmError):
            if artifacts.check_seal(path) and artifacts.read_header(path).settings.get("trained_on") == data:
                return None
        return "was not trained on these labels in this way"

    return loss


def results_maker(command: str, output: PathLike) -> str:
    """A seal's note: the command's initial, and a hash of the way to where its relative paths start."""
    try:
        way = os.path.relpath(os.getcwd(), os.path.dirname(os.path.realpath(output)))
    except ValueError:  # They are on two Windows drives.
        way = os.getcwd()
    return command[0] + artifacts.fingerprint([ascii(way)])[:7]


def unless_untouched(path: Path) -> str | None:
    """For results that are added to."""
    sealed = _seal(path)
    is_from_a_run = sealed and sealed.is_whole and not sealed.note.startswith(BY_REVIEW)
    with suppress(FacelmError):
        if (is_from_a_run and _holds_results(path)) or next(stored_records(path), None) is None:
            return None
    return "is not the untouched output of a run, so it may hold someone's corrections"


def unless_resumable(path: Path) -> str | None:
    """From another folder, the same relative names may be other photos, which would seem to have changed."""
    sealed = _seal(path)
    if (lost := unless_untouched(path)) or not sealed or sealed.note[1:] == results_maker("localize", path)[1:]:
        return lost
    relative = {record.image: record.content for record in _with_results(path) if not os.path.isabs(record.image)}
    other = next((image for image, content in relative.items() if _content(image) not in (None, content)), None)
    return other and f"was made from another folder, where {other} is another photo (give whole paths)"


def unless_localized_again(photos: Callable[[], Iterable[str]]) -> Loss:
    """For `localize`, which has read `photos`. One is covered by its content, or by what is now in its place."""

    def loss(path: Path) -> str | None:
        if lost := unless_untouched(path):
            return lost
        note, own_note = sealed.note if (sealed := _seal(path)) else "", results_maker("localize", path)
        if note[:1] not in ("", own_note[0]):
            return "is the output of another command"
        places = set(map(os.path.abspath, photos()))
        others = {
            record.image: record.content
            for record in _with_results(path)
            if not ((note == own_note or os.path.isabs(record.image)) and os.path.abspath(record.image) in places)
        }
        contents = set(map(_content, places)) if others else set()
        if missing := [image for image, content in others.items() if content not in contents]:
            return f"holds {len(missing)} photos that this run lacks, such as {missing[0]} (--resume keeps them)"
        return None

    return loss


def unless_among(records: Callable[[], Iterable[Record]]) -> Loss:
    """For `filter`: each of its earlier faces must still be among `records`."""

    def loss(path: Path) -> str | None:
        if lost := unless_untouched(path):
            return lost
        if (sealed := _seal(path)) and sealed.note[:1] not in ("", "f"):
            return "is the output of another command"
        missing = set(_faces(_with_results(path)))
        missing.difference_update(_faces(records()))
        return f"holds {len(missing)} faces that would be lost" if missing else None

    return loss


def unless_reviewed(path: Path) -> str | None:
    """A review keeps what a person did in its earlier output, and takes the rest from its input again."""
    sealed = _seal(path)
    if (sealed and sealed.is_whole and sealed.note.startswith(BY_REVIEW)) or edits_of(path).exists():
        return None
    with suppress(FacelmError):
        if any(record.reviewed or record.edited for record in stored_records(path)):
            return None
    return "is not the output of a review"


def _seal(path: Path) -> Sealed | None:
    return SEALS[required_format(path)].read(path)


def _holds_results(path: Path) -> bool:
    return required_format(path) != "h5" or artifacts.read_header(path).kind == "results"


def _with_results(path: Path) -> Iterator[Record]:
    return (record for record in stored_records(path) if record.status != "error")


def _content(photo: str) -> str | None:
    with suppress(FacelmError):
        return file_fingerprint(photo)
    return None


def _faces(records: Iterable[Record]) -> Iterator[int]:
    return (hash((record.content, record.frame, face.points.tobytes())) for record in records for face in record.faces)
