"""How text results say their scheme: each record names it, and the first defines one that is not built in."""

from facelm.core.schemes import Scheme
from facelm.io.toml import builtin_schemes


class SchemeNotes:
    """What one file has said so far."""

    def __init__(self) -> None:
        self._known = dict(builtin_schemes())

    def note(self, scheme: Scheme | None) -> tuple[str, Scheme | None]:
        """The name to write, and the definition if the reader does not have it yet."""
        if scheme is None:
            return "", None
        known, self._known[scheme.name] = self._known.get(scheme.name), scheme
        return scheme.name, None if known is scheme or known == scheme else scheme

    def resolve(self, name: str, definition: Scheme | None) -> Scheme | None:
        if definition:
            self._known[name] = definition
        return self._known.get(name)
