"""What a table of series is made of."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from jobmeter._native.sampler import Meter
from jobmeter.jobs.job import Job
from jobmeter.model.readings import Formula, Reading

if TYPE_CHECKING:
    from jobmeter.agent import Agent, Service

Labels = Mapping[str, str | int | None]  # None leaves a label out


@dataclass(frozen=True)
class Row:
    """One line of a family, for each view in the family's label set."""

    value: Formula | int
    decimals: int = 0  # the value counts in units of ten to the minus this
    labels: Mapping[str, str] = field(default_factory=dict)
    suffix: str = ""
    # A line for each block device, or each sum over a major number, in a label of that name.
    spread: Literal["device", "major"] | None = None


@dataclass(frozen=True)
class Family:
    name: str
    type: Literal["counter", "gauge", "histogram"]
    help: str
    label_set: str
    rows: Sequence[Row]


@dataclass(frozen=True, slots=True)
class PageEntry:
    """Puts a meter on the page, in the families of one label set. With none, it gets its own."""

    label_set: str
    labels: Labels | None  # None only pushes the values
    meter: Meter | None = None
    values: Mapping[Reading, int | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Schema:
    families: Sequence[Family]
    describe: Callable[[Job], Iterable[PageEntry]]  # called for a shown job, whenever it changes
    other_text: Callable[[], bytes] | None = None  # series that are not about jobs, per scrape
    watch: Sequence[str] = ()  # other cgroups to take as jobs, as --cgroup.watch names them
    service: Callable[["Agent"], "Service"] | None = None


def series(label_set: str, name: str, value: Formula | int, help: str, decimals: int = 0) -> Family:
    """A family of one row: a counter if its name ends in `_total`, else a gauge."""
    kind: Literal["counter", "gauge"] = "counter" if name.endswith("_total") else "gauge"
    return Family(name, kind, help, label_set, [Row(value, decimals)])


def in_units(value: float | None, decimals: int) -> int | None:
    """A value as the whole number that a row with so many decimals expects."""
    return None if value is None else round(value * 10**decimals)
