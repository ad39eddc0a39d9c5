"""Knowledge that comes in parts, from sources of unequal trust."""

from dataclasses import dataclass, fields
from functools import cache
from typing import Any, TypeVar

Self = TypeVar("Self", bound="Partial")


@dataclass(frozen=True, slots=True)
class Partial:
    """A field that is None is unknown."""

    def overruled_by(self: Self, other: Self) -> Self:
        """What `other` knows, and for the rest what this one does. A subclass keeps its fields."""
        if other is self:
            return self
        kind: Any = type(other) if isinstance(other, type(self)) else type(self)
        values = []
        for name in _field_names(kind):
            mine, theirs = getattr(self, name, None), getattr(other, name, None)
            if isinstance(mine, Partial) and theirs is not None:
                theirs = mine.overruled_by(theirs)
            values.append(mine if theirs is None else theirs)
        merged: Self = kind(*values)
        return merged


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))
