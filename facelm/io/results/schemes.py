"""How text results say their scheme: each record names it, and defines it unless it is built in."""

import msgspec

from facelm.core.schemes import Scheme
from facelm.io.nesting import check_nesting
from facelm.io.toml import builtin_schemes


class SchemeNotes:
    """Encodes and decodes each definition once for a file."""

    def __init__(self) -> None:
        self._by_name, self._by_text = dict(builtin_schemes()), dict[bytes, Scheme]()
        self._last: tuple[Scheme | None, bytes] = None, b""

    def definition(self, scheme: Scheme) -> bytes:
        if scheme is not self._last[0]:
            self._last = scheme, b"" if builtin_schemes().get(scheme.name) == scheme else msgspec.json.encode(scheme)
        return self._last[1]

    def resolve(self, name: str, definition: bytes) -> Scheme | None:
        """In format version 2, only one record has the definition. Raises ValueError for a damaged one."""
        if definition and definition not in self._by_text:
            check_nesting(definition)
            self._by_text[definition] = self._by_name[name] = msgspec.json.decode(definition, type=Scheme)
        return self._by_text[definition] if definition else self._by_name.get(name)
