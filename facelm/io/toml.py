"""Settings and landmark schemes in TOML."""

import dataclasses
import os
import tomllib
import typing
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from facelm.core.errors import FacelmError
from facelm.core.schemes import MAX_POINTS, Scheme
from facelm.core.settings import Config
from facelm.io.files import PathLike, read_text

ConfigLike = Config | PathLike | None
SchemeLike = Scheme | PathLike
Schemes = SchemeLike | Sequence[SchemeLike]
_SCHEMES = Path(__file__).parents[1] / "data" / "schemes"


def load_config(path: PathLike | None = None, **overrides: Any) -> Config:
    """The defaults, under a file's settings, under overrides such as `sampling={"loss": "l2"}`. None is no override."""
    return as_config(_convert(_read(path), Config, path) if path else Config(), **overrides)


def as_config(config: ConfigLike, **overrides: Any) -> Config:
    if not isinstance(config, Config | str | os.PathLike | None):
        raise FacelmError(f"config must be a file or come from load_config, not {type(config).__name__}")
    if not isinstance(config, Config):
        return load_config(config, **overrides)
    table = dataclasses.asdict(config)
    for name, value in overrides.items():
        if isinstance(value, Mapping):
            table.setdefault(name, {}).update({key: item for key, item in value.items() if item is not None})
        elif value is not None:
            table[name] = value
    return config if table == dataclasses.asdict(config) else _convert(table, Config, "settings")


@cache
def builtin_schemes() -> dict[str, Scheme]:
    return {path.stem: _read_scheme(path) for path in sorted(_SCHEMES.glob("*.toml"))}


def load_scheme(name: SchemeLike) -> Scheme:
    """A built-in scheme by name, or a TOML file."""
    if isinstance(name, Scheme):
        return name
    if str(name).lower() in builtin_schemes():
        return builtin_schemes()[str(name).lower()]
    if not Path(name).is_file():
        raise FacelmError(f"{name}: neither a file nor a built-in scheme ({', '.join(builtin_schemes())})")
    return _read_scheme(Path(name))


def load_schemes(names: Schemes) -> list[Scheme]:
    return [load_scheme(name) for name in ([names] if isinstance(names, Scheme | str | os.PathLike) else names)]


def completed(scheme: Scheme) -> Scheme:
    """A stored copy of a built-in scheme may lack what the scheme has come to declare since."""
    builtin = builtin_schemes().get(scheme.name)
    if not (builtin and builtin.has_points_of(scheme)):
        return scheme
    own = {name: value for name, value in vars(scheme).items() if value not in ((), {}, None)}
    return dataclasses.replace(builtin, **own)


def _read_scheme(path: Path) -> Scheme:
    table: dict[str, Any] = {"name": path.stem} | _read(path)
    if isinstance(table.get("points"), int):
        table["points"] = Scheme.unknown(min(table["points"], MAX_POINTS + 1)).points
    return _convert(table, Scheme, path)


def _read(path: PathLike) -> dict[str, Any]:
    try:
        return _plain_keys(tomllib.loads("\n".join(read_text(path).splitlines())))
    except tomllib.TOMLDecodeError as error:
        raise FacelmError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise FacelmError(f"{path}: not valid TOML: it is nested too deeply") from None
    except OSError as error:
        raise FacelmError(f"{path}: {error.strerror}") from None


def _plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key.lower().replace("-", "_"): _plain_keys(value) if isinstance(value, dict) and key != "subsets" else value
        for key, value in table.items()
    }


def _convert[Parsed](table: dict[str, Any], kind: type[Parsed], path: PathLike | None) -> Parsed:
    _reject_unknown_keys(table, kind, path)
    try:
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        raise FacelmError(f"{path}: {str(error).replace('`$.', '`')}") from None


def _reject_unknown_keys(table: dict[str, Any], kind: Any, path: PathLike | None) -> None:
    hints = typing.get_type_hints(kind)
    for key, value in table.items():
        if key not in hints:
            raise FacelmError(f"{path}: unknown key '{key}'; expected one of {', '.join(hints)}")
        for inner in (hints[key], *typing.get_args(hints[key])):
            if dataclasses.is_dataclass(inner) and isinstance(value, dict):
                _reject_unknown_keys(value, inner, path)
