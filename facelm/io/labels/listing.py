"""Formats that have no room for remarks: an export lists its files in a hidden one, with who placed their points."""

import json
import os
from pathlib import Path

from facelm.core.errors import FacelmError
from facelm.io.nesting import check_nesting

LISTING = ".facelm-export.json"


def read_listing(folder: str) -> dict[str, str]:
    if not os.path.isfile(path := os.path.join(folder, LISTING)):
        return {}
    try:
        check_nesting(content := Path(path).read_bytes())
        return {str(name): str(text) for name, text in json.loads(content).items()}
    except ValueError, AttributeError:
        raise FacelmError(f"{path}: damaged; delete it") from None
