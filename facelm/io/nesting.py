"""The limit on how deeply JSON may be nested. A parser's own depends on the interpreter and on its stack."""

import re

MOST_LEVELS = 64
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"', re.DOTALL)
_AS_LISTS = bytes.maketrans(b"{}", b"[]")
_OTHER_BYTES = bytes(set(range(256)) - set(b"[]{}"))


def check_nesting(text: bytes) -> None:
    """Raises ValueError."""
    brackets, levels = _STRING.sub(b"", text).translate(_AS_LISTS, _OTHER_BYTES), 0
    while b"[]" in brackets and levels <= MOST_LEVELS:
        brackets, levels = brackets.replace(b"[]", b""), levels + 1
    if max(levels, brackets.count(b"[")) > MOST_LEVELS:
        raise ValueError(f"it is nested more than {MOST_LEVELS} levels deep")
