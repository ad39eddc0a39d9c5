"""Says which fields of a long reply are wanted, and as what. The core then makes the rows.

A row has one cell for each `Cell`, in their order.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, NoReturn

Row = list[Any]


class Cell(NamedTuple):
    kind: str
    fields: tuple[str, ...]
    read: Callable[..., Iterable[object]] | None = None


def text(field: str) -> Cell:
    return Cell("text", (field,))


def number(field: str) -> Cell:
    """An `int` if it is a plain run of digits, and otherwise the text."""
    return Cell("number", (field,))


def moment(field: str) -> Cell:
    """As `number`, and seconds also from `Fri Dec 25 17:35:32 2026` or ISO 8601, both in UTC."""
    return Cell("moment", (field,))


def shared(read: Callable[..., tuple[object, ...]], *fields: str) -> Cell:
    """What `read` makes of fields that many records have alike, worked out once for them all.

    Its `ValueError` is raised when the cell is unpacked, and so costs that record only.
    """

    def read_or_put_off(*values: str | None) -> Iterable[object]:
        try:
            return read(*values)
        except (ValueError, OverflowError) as error:
            return _Unreadable(str(error))

    return Cell("shared", fields, read_or_put_off)


def fields_of(cells: Iterable[Cell]) -> tuple[str, ...]:
    return tuple(field for cell in cells for field in cell.fields)


class _Unreadable:
    def __init__(self, cause: str) -> None:
        self._cause = cause

    def __iter__(self) -> Iterator[NoReturn]:
        raise ValueError(self._cause)
