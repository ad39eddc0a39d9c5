"""A schema: a table of series, and what it shows of each job."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jobmeter._native.sampler import Meter
from jobmeter.model.job import JobView, MeteredJob
from jobmeter.model.series import Family, Labels, LabelSet, Values


@dataclass(frozen=True, slots=True)
class PageEntry:
    """Puts a meter on the page, in the families of one label set. With none, it gets its own."""

    label_set: LabelSet
    labels: Labels | None  # None only pushes the values
    meter: Meter | None = None
    values: Values = field(default_factory=dict)


class Schema(NamedTuple):
    families: Sequence[Family]
    describe: Callable[[MeteredJob], Iterable[PageEntry]]  # for a shown job, whenever it changes
    # Series that are not about jobs, at each scrape, given the jobs that are shown.
    other_text: Callable[[Sequence[JobView]], bytes] | None = None
    linger: float = math.inf  # an ended job goes after this long, if --job.linger is longer
