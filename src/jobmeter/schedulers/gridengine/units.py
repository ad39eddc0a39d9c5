"""Sizes and durations as Grid Engine spells them. Each parser raises `ValueError`."""

import re

from jobmeter.base.units import clock_seconds

_PREFIXES = "kmgt"


def gridengine_size(text: str) -> int | None:
    """Bytes, from `2G`, `1.5g` or a bare number. Capitals are powers of 1024. None is no limit."""
    if text.strip().lower() == "infinity":
        return None
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]*)?|\.[0-9]+)([kmgtKMGT]?)", text.strip())
    if not match:
        raise ValueError(f"{text[:40]!r} is not a size")
    count, prefix = match.groups()
    power = _PREFIXES.index(prefix.lower()) + 1 if prefix else 0
    return round(float(count) * (1024.0 if prefix.isupper() else 1000.0) ** power)


def gridengine_seconds(text: str) -> int:
    """As `clock_seconds`, but a part that is zero may be left out, as in `1::30`."""
    return clock_seconds(":".join(part or "0" for part in text.strip().split(":")))
