"""What all cluster sides read alike: counts, and lists in which a bad record is skipped."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from jobmeter.base.commands import CommandError
from jobmeter.base.health import Health

Record = TypeVar("Record")
Parsed = TypeVar("Parsed")

_MOST_DIGITS = 20


def count_of(text: str) -> int:
    """A count, from its digits. Refuses a sign, and a number too long for Prometheus."""
    if not (text.isdecimal() and len(text) <= _MOST_DIGITS):
        raise ValueError(f"{text[:40]!r} is not a count")
    return int(text)


def parse_each(
    records: Iterable[Record | ValueError],
    parse: Callable[[Record], Parsed | None],
    health: Health,
    source: str,
) -> list[Parsed]:
    """Parses the records, and skips and counts the bad ones.

    `parse` gives `None` for a record of no interest, and raises `ValueError` for a bad one.
    A `ValueError` among the records stands for one that is bad already.
    """
    parsed = []
    cause = None
    for record in records:
        try:
            if isinstance(record, ValueError):
                raise record
            if (result := parse(record)) is not None:
                parsed.append(result)
        except (ValueError, OverflowError) as error:
            cause = error
            health.error(source, f"collector {source} skipped a record", error)
    if cause and not parsed:
        # That is a format that we do not know, which must not pass for an empty cluster.
        raise CommandError(f"no record could be read: {cause}")
    return parsed
