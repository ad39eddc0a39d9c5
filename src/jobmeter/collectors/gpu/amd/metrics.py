"""The energy counter in `gpu_metrics`, a binary table whose layout goes by its revision.

`make check-amd` puts the offsets to the C compiler beside the kernel's header.
"""

import struct

UNITS_IN_A_JOULE = 1 << 16
# By revision of format 1. The other formats are those of desktop APUs.
ENERGY_OFFSETS = {1: 24, 2: 24, 3: 24, 4: 24, 5: 88, 6: 16, 7: 24, 8: 24}
_TAGGED = 9  # a count, and then for each entry a tag and its values, with no padding
_ENERGY_ID, _U64 = 7, 6
_UNSUPPORTED = 2**64 - 1


def energy_of(table: bytes) -> int:
    """Raises `ValueError` with the reason if it has none."""
    try:
        size, form, revision = struct.unpack_from("<HBB", table)
        if form != 1 or (revision not in ENERGY_OFFSETS and revision != _TAGGED):
            raise ValueError(f"its gpu_metrics has the unknown revision {form}.{revision}")
        table = table[:size]
        offset = _tagged_offset(table) if revision == _TAGGED else ENERGY_OFFSETS[revision]
        units: int = _UNSUPPORTED if offset is None else struct.unpack_from("<Q", table, offset)[0]
    except struct.error:
        raise ValueError("its gpu_metrics file is truncated") from None
    if units == _UNSUPPORTED:
        raise ValueError("it has no energy counter")
    return units


def _tagged_offset(table: bytes) -> int | None:
    (count,), at, found = struct.unpack_from("<i", table, 4), 8, None
    for _ in range(count):
        (tag,) = struct.unpack_from("<Q", table, at)
        values, identifier, kind = tag & 0x3FF, tag >> 10 & 0x3FF, tag >> 20 & 0xF
        if (identifier, kind, values) == (_ENERGY_ID, _U64, 1):
            found = at + 8
        at += 8 + values * (1 << kind // 2)  # an unsigned and a signed kind for each width
    if not 0 <= len(table) - at < 8:
        raise ValueError("the entries of its gpu_metrics file do not add up to the file's size")
    return found
