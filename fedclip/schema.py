"""Turning plain TOML or JSON values into checked dataclasses, and back."""

import json
import math
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from fedclip.errors import FedclipError, suggest

T = TypeVar("T")
_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text", Path: "a path"}


class _Mismatch(Exception):
    pass


def from_plain(kind: type[T], values: Any, *, base: Path = Path(), section: str = "") -> T:
    """Build the dataclass `kind`. Relative paths start from `base`."""
    if not isinstance(values, dict):
        raise FedclipError(f"{section.rstrip('.')} must be a section of keys, not {values!r}")
    hints = get_type_hints(kind)
    ranges = {item.name: item.metadata.get("range") for item in fields(kind)}  # type: ignore[arg-type]
    checked: dict[str, Any] = {}
    for name, value in values.items():
        key = section + name
        if name not in hints:
            raise FedclipError(f"unknown key {key!r}; {suggest(key, keys_of(kind, section))}")
        if is_dataclass(hints[name]):
            checked[name] = from_plain(hints[name], value, base=base, section=f"{key}.")
            continue
        try:
            checked[name] = _convert(value, hints[name], base)
        except _Mismatch:
            raise FedclipError(f"{key} must be {_describe(hints[name])}, not {value!r}") from None
        if limits := ranges[name]:
            _check_range(key, checked[name], *limits)
    return kind(**checked)


def to_plain(value: Any) -> Any:
    """The inverse of `from_plain`. Settings that are not set are left out."""
    if is_dataclass(value):
        return {name: to_plain(item) for name, item in vars(value).items() if item is not None}
    return str(value) if isinstance(value, Path) else value


def keys_of(kind: type, section: str = "") -> dict[str, Any]:
    """Every dotted key under a dataclass, with its type."""
    found: dict[str, Any] = {}
    for name, hint in get_type_hints(kind).items():
        is_section = isinstance(hint, type) and is_dataclass(hint)
        found |= keys_of(hint, f"{section}{name}.") if is_section else {section + name: hint}
    return found


def _convert(value: Any, hint: Any, base: Path) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        for choice in arguments:
            try:
                return _convert(value, choice, base)
            except _Mismatch:
                continue
    elif origin is Literal:
        if any(type(value) is type(choice) and value == choice for choice in arguments):
            return value
    elif origin is list and isinstance(value, list):
        return [_convert(item, arguments[0], base) for item in value]
    elif origin is dict and isinstance(value, dict):
        return {name: _convert(item, arguments[1], base) for name, item in value.items()}
    elif hint is Path and isinstance(value, str | Path):
        return (base / Path(value).expanduser()).resolve()
    elif hint is float and type(value) is int:
        return float(value)
    elif hint is Any or type(value) is hint:
        return value
    raise _Mismatch


def _describe(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(_describe(choice) for choice in arguments if choice is not NoneType)
    if origin is Literal:
        return " or ".join(json.dumps(choice) for choice in arguments)
    if origin in (list, dict):
        return f"a {'list' if origin is list else 'table'} (each item {_describe(arguments[-1])})"
    return _NAMES.get(hint, "any value")


def _check_range(key: str, value: Any, low: float, high: float) -> None:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    for item in items:
        if isinstance(item, int | float) and not (low <= item <= high and math.isfinite(item)):
            allowed = f"at least {low}" if math.isinf(high) else f"between {low} and {high}"
            raise FedclipError(f"{key} must be {allowed}, not {item}")
