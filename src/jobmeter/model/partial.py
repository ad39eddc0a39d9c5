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
        names, news = _field_names(kind), {}
        for name in names:
            if (theirs := getattr(other, name, None)) is not None:
                mine = getattr(self, name, None)
                theirs = mine.overruled_by(theirs) if isinstance(mine, Partial) else theirs
                if theirs is not mine and theirs != mine:
                    news[name] = theirs
        if not news and kind is type(self):  # mostly so, and a new one is slow to make
            return self
        merged: Self = kind(*[news.get(name, getattr(self, name, None)) for name in names])
        return merged


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))
