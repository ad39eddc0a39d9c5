"""Figures and untrusted text, as people read them."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from jobmeter.base.text import counted as counted
from jobmeter.base.text import printable as printable
from jobmeter.model.energy import JOULES_IN_A_KWH

UNKNOWN = "-"
_MOST_NAMES = 4


def human_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"


def size(count: float | None) -> str:
    return UNKNOWN if count is None else human_bytes(count)


def exact_size(count: int) -> str:
    """Of a whole number of MiB, as a request has it."""
    return f"{count >> 20} MiB" if count % 2**30 else f"{count >> 30} GiB"


def short_size(count: float | None) -> str:
    """At most four characters: `900M`, `1.5G`."""
    if count is None:
        return UNKNOWN
    for unit in "BKMGT":  # noqa: B007
        if count < 999.5:
            break
        count /= 1024
    return f"{count:.1f}{unit}" if count < 9.95 and unit != "B" else f"{count:.0f}{unit}"


def percent(ratio: float | None) -> str:
    return UNKNOWN if ratio is None else f"{ratio:.0%}"


def cores(count: float | None) -> str:
    return UNKNOWN if count is None else f"{count:.2f}" if count < 0.995 else f"{count:.1f}"


def whole(count: float | None) -> str:
    return UNKNOWN if count is None else f"{count:.0f}"


def hours(count: float | None) -> str:
    if count is None:
        return UNKNOWN
    return f"{count:,.{0 if count >= 99.95 or not count else 1 if count >= 0.995 else 2}f}"


def _scaled(amount: float, units: Sequence[str]) -> str:
    """To three digits, in the largest of the units, each 1,000 of the last, that leaves a whole."""
    for unit in units:
        if amount < 999.5 or unit == units[-1]:
            break
        amount /= 1000
    return f"{amount:,.0f} {unit}" if amount >= 99.95 else f"{max(amount, 0):.3g} {unit}"


def kwh(joules: float | None) -> str:
    """A bare number, for a column."""
    if joules is None:
        return UNKNOWN
    return (
        hours(amount)
        if (amount := joules / JOULES_IN_A_KWH) >= 0.0995 or not amount
        else f"{amount:.4f}"
    )


def energy(joules: float) -> str:
    return _scaled(round(joules / 3600, 4), ("Wh", "kWh"))


def mass(grams: float | None) -> str:
    return UNKNOWN if grams is None else _scaled(round(grams, 4), ("g", "kg", "t"))


def cores_of(used: float | None, allocated: float | None) -> str:
    """`0.80 of 1 core`, or `2.5 cores`."""
    return f"{cores(used)} of {counted(allocated, 'core')}" if allocated else f"{cores(used)} cores"


def duration(seconds: float | None) -> str:
    """The two largest units: `45s`, `12m 5s`, `3d 4h`."""
    if seconds is None:
        return UNKNOWN
    if seconds < 9.95:
        return f"{round(seconds, 1):g}s"
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    day, hour = divmod(hours, 24)
    parts = [(day, "d"), (hour, "h"), (minute, "m"), (second, "s")]
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return " ".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count)


def exact_duration(seconds: float) -> str:
    """To the second, so that a sum can be checked: `26h 5m 12s`."""
    minutes, second = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), second), "hms", strict=True)
    return " ".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


def gpu_name(labels: Mapping[str, Any]) -> str:
    """The index, or else the UUID, followed by `.instance` on MIG."""
    index = labels.get("gpu") or labels.get("uuid", "?")
    return f"{index}.{labels['gpu_instance']}" if "gpu_instance" in labels else str(index)


def clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))


def date(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(moment))


def listed(names: Sequence[str]) -> str:
    """`a, b and c`, cut short when there are many."""
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
