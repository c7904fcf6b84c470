"""What the JSON formats share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from facelm.core.errors import FacelmError
from facelm.io.files import PathLike, read_text
from facelm.io.nesting import check_nesting


def read_json(path: PathLike) -> Any:
    try:
        check_nesting((text := read_text(path)).encode(errors="surrogateescape"))
        return json.loads(text)
    except ValueError as error:
        raise FacelmError(f"{path}: not valid JSON: {error}") from None


@contextmanager
def expecting(kind: str, path: PathLike) -> Iterator[None]:
    """A document of another form fails wherever it is first used."""
    try:
        yield
    except KeyError as error:
        raise FacelmError(f"{path}: not {kind}; {error} is missing") from None
    except (TypeError, ValueError, AttributeError, OverflowError, IndexError) as error:
        raise FacelmError(f"{path}: not {kind}: {error}") from None
