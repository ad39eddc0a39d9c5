"""Sizes as PBS and Torque spell them."""

import re

_PREFIXES = "kmgtp"
_WORD_BYTES = 8


def pbs_size(text: str) -> int:
    """Bytes, from `8gb`, `150000000b`, `16mw` or a bare number."""
    match = re.fullmatch(r"([0-9]{1,20})([kmgtp]?)([bw]?)", text.strip().lower())
    if not match:
        raise ValueError(f"{text[:40]!r} is not a size")
    count, prefix, unit = match.groups()
    shift = 10 * (_PREFIXES.index(prefix) + 1) if prefix else 0
    return (int(count) << shift) * (_WORD_BYTES if unit == "w" else 1)
