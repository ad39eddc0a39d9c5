"""Dataclasses and named tuples as JSON, and back, across releases that add or remove fields."""

# ruff: noqa: ANN401

import dataclasses
import importlib
import types
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from jobmeter.model.allocation import Allocation

T = TypeVar("T")

_SUBCLASS = "class"
_SCALARS = frozenset({str, int, float, bool, type(None)})


def to_plain(value: Any) -> Any:
    kind: type = type(value)
    if kind in _SCALARS:
        return value
    if dataclasses.is_dataclass(kind):
        names = _fields(kind)
        plain = {n: to_plain(item) for n in names if (item := getattr(value, n)) is not None}
        if isinstance(value, Allocation):
            plain[_SUBCLASS] = f"{kind.__module__}:{kind.__name__}"
        return plain
    if hasattr(value, "_fields"):
        return dict(zip(value._fields, map(to_plain, value), strict=True))
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    return list(map(to_plain, value)) if isinstance(value, tuple | list) else value


def from_plain(kind: type[T], plain: Any) -> T:
    """Raises `TypeError`, `ValueError` or `AttributeError` for what `to_plain` did not give."""
    built: T = _build(kind, plain)
    return built


def _build(kind: Any, plain: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return None if plain is None else _build(arguments[0], plain)
    if origin is tuple and arguments[-1] is not ...:
        return tuple(_build(*pair) for pair in zip(arguments, plain, strict=True))
    if origin is Mapping:
        return {key: _build(arguments[1], item) for key, item in plain.items()}
    if isinstance(plain, list):
        return tuple(_build(arguments[0] if arguments else None, item) for item in plain)
    if kind is Allocation:
        return _build_allocation(plain)
    if isinstance(plain, dict):
        return _build_fields(kind, plain)
    if kind in (int, bool, str, float) and not isinstance(plain, kind | int):
        raise TypeError(f"{plain!r} is not of type {kind.__name__}")
    return plain


def _build_fields(kind: type, plain: dict[str, Any]) -> Any:
    known = _fields(kind)
    return kind(**{name: _build(known[name], plain[name]) for name in known.keys() & plain.keys()})


def _build_allocation(plain: dict[str, Any]) -> Any:
    """A scheduler's own fields can be learnt again, so a change in them costs only those."""
    module, _, name = plain.get(_SUBCLASS, "").partition(":")
    try:
        if module.startswith("jobmeter.schedulers."):
            kind = getattr(importlib.import_module(module), name)
            if issubclass(kind, Allocation):
                return _build_fields(kind, plain)
    except (ImportError, AttributeError, TypeError, ValueError):
        pass
    return _build_fields(Allocation, plain)


@cache
def _fields(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)
