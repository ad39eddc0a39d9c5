"""Durations as several schedulers spell them."""

import re


def clock_seconds(text: str) -> int:
    """Whole seconds, from `[[HOURS:]MINUTES:]SECONDS[.FRACTION]`. Raises `ValueError`."""
    match = re.fullmatch(r"((?:[0-9]{1,12}:){0,2}[0-9]{1,12})(?:\.[0-9]*)?", text.strip())
    if not match:
        raise ValueError(f"{text[:40]!r} is not a duration")
    seconds = 0
    for part in match[1].split(":"):
        seconds = seconds * 60 + int(part)
    return seconds
