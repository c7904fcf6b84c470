"""Pictures, videos and pages that facelm makes end in a stamp: which command made them of what, and a seal.

So a folder's own outputs are not taken for photos, and an output is replaced unasked only if nothing is lost.
"""

import hashlib
import io
import os
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from facelm.io.files import FINGERPRINT_DIGITS, PathLike, split_suffix
from facelm.io.outputs import SEAL_BYTES, digest, read_seal, write_small_file

DRAWN = "Drawn by facelm"  # Near the start of a drawing, where it outlasts an edit.
_START = b"made by facelm "
_MOST_SOURCES, _DIGITS = 24, 8
_PNG_END, _JPEG_END = b"\0\0\0\0IEND\xaeB`\x82", b"\xff\xd9"


class Source(NamedTuple):
    """Short hashes of an input's place and of its content."""

    place: str
    content: str

    @classmethod
    def of(cls, path: PathLike, content: str = "") -> Source:
        place = _short(os.fsencode(os.path.realpath(path)))
        return cls(place, _short(content.encode()) if content else place)


class Stamp(NamedTuple):
    command: str
    sources: tuple[Source, ...]

    @classmethod
    def of(cls, command: str, sources: Iterable[Source]) -> Stamp:
        own = tuple(sources)
        if len(own) > _MOST_SOURCES:
            own = (Source(*(_short("".join(sorted(hashes)).encode()) for hashes in zip(*own))),)
        return cls(command, own)

    def covers(self, earlier: Stamp) -> bool:
        """Whether each of the earlier inputs is among these, where it was or as it was."""
        known = {each for source in self.sources for each in source}
        return self.command == earlier.command and all(known.intersection(source) for source in earlier.sources)

    @property
    def note(self) -> str:
        return ":".join([self.command, *map("".join, self.sources), ""])

    @classmethod
    def parse(cls, note: str) -> Stamp:
        command, *sources = note.rstrip(":").split(":")
        return cls(command, tuple(Source(each[:_DIGITS], each[_DIGITS:]) for each in sources))


def write_stamped(path: PathLike, content: bytes, stamp: Stamp) -> None:
    put_stamp(buffer := io.BytesIO(content), path, stamp)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if beside := _stamp_file(path):
        write_small_file(os.path.realpath(path), content)
    write_small_file(os.path.realpath(beside or path), buffer.getvalue())


def _stamp_file(path: PathLike) -> Path | None:
    """A table has no room for a stamp, so a hidden copy of it carries one."""
    return Path(path).with_name(f".{Path(path).name}.stamped") if split_suffix(os.fspath(path))[1] == ".csv" else None


def put_stamp(file: BinaryIO, name: PathLike, stamp: Stamp) -> None:
    """In a comment or padding of the format that the name's extension stands for."""
    suffix, text = split_suffix(os.fspath(name))[1], _START + stamp.note.encode()
    length = len(text) + FINGERPRINT_DIGITS
    replaced, before, after = b"", b"\n", b"\n"
    if suffix in (".jpg", ".jpeg"):
        replaced, before, after = _JPEG_END, b"\xff\xfe" + struct.pack(">H", length + 2), _JPEG_END
    elif suffix == ".png":
        replaced, before = _PNG_END, struct.pack(">I", length + 8) + b"tEXtComment\0"
    elif suffix in (".mp4", ".m4v", ".mov"):
        before = struct.pack(">I", length + 9) + b"free"
    elif suffix in (".mkv", ".webm"):
        before = b"\xec" + struct.pack(">H", 0x4000 + length + 1)
    elif suffix == ".avi":
        before = b"JUNK" + struct.pack("<I", length + 1)
    elif suffix in (".html", ".htm", ".svg"):
        before, after = b"<!-- ", b" -->\n"
    elif suffix == ".pdf":
        before, after = b"%", b"\n%%EOF\n"
    file.seek(-len(replaced), os.SEEK_END)
    file.write(before + text)
    file.write(seal := digest(file, file.tell()))
    file.write(struct.pack(">I", zlib.crc32(before[4:] + text + seal)) + _PNG_END if suffix == ".png" else after)


def whole_stamp(path: PathLike) -> Stamp | None:
    """None if the file has none, or has been changed since."""
    if beside := _stamp_file(path):
        is_same = beside.is_file() and beside.read_bytes().startswith(Path(path).read_bytes() + b"\n" + _START)
        return whole_stamp(beside) if is_same else None
    sealed = read_seal(path, _START, rb"(?<=:[0-9a-f]{%d}).{0,16}\Z" % FINGERPRINT_DIGITS)
    return Stamp.parse(sealed.note) if sealed and sealed.is_whole else None


def is_made_by_facelm(path: str) -> bool:
    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb", buffering=0) as file:
            start = file.read(SEAL_BYTES)
            file.seek(max(0, os.fstat(file.fileno()).st_size - SEAL_BYTES))
            ends = start + file.read()
    except OSError:  # Whoever reads it will say why.
        return False
    return _START in ends or DRAWN.encode() in ends


def _short(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGITS]
