"""Credits a node's counters to a job, for as long as it is the only one there."""

import math
import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from jobmeter.collectors.protocol import (
    Collector,
    Declaration,
    Report,
    Round,
    Services,
    Surroundings,
)
from jobmeter.model.job import JobKey, JobView
from jobmeter.model.readings import Reading
from jobmeter.model.series import Labels, LabelSet, Sample

T = TypeVar("T")

_MOST_MEMBERS = 16  # of a job, such as mounts


class NodeCounters(NamedTuple):
    """Those of one mount or port, at one moment."""

    labels: Labels  # several can have the same, and are then summed
    values: Mapping[Reading, int]
    age: float | None = None  # seconds since they began at zero


class AloneDeclaration(Declaration):
    interval = 2
    on_change = at_scrape = knows_all_jobs = True
    need_depends_on_jobs = False
    timeout = 1
    signs: Sequence[str] = ()  # directories, of which a node with the source has one

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._signs = [] if surroundings.once else list(map(surroundings.node.path, self.signs))

    def is_needed(self, jobs: Sequence[JobView]) -> bool:
        return any(map(os.path.isdir, self._signs))


@dataclass(slots=True)
class _Credit:
    seconds: float
    totals: dict[tuple[tuple[str, str | int | None], ...], dict[Reading, int]] = field(
        default_factory=dict
    )


class AloneCollector(Collector):
    """What happened between two readings counts only if no other job was there at either."""

    name: str
    label_set: LabelSet
    alone_time: Reading  # milliseconds

    def __init__(self, services: Services) -> None:
        self._services = services
        self._has_read_all = True
        self._credits: dict[JobKey, _Credit] = {}
        self._ends: set[tuple[JobKey, float | None]] = set()
        self._alone: JobKey | None = None
        self._before: Mapping[Hashable, NodeCounters] = {}
        self._before_at = 0.0

    def read(self) -> Iterable[tuple[Hashable, NodeCounters]]:
        """Each with what tells it from an earlier one of the same labels."""
        raise NotImplementedError

    def attempt(self, read: Callable[[Path], T], path: Path) -> T | None:
        """None for what is missing, fails or hangs, which costs only its own series."""
        calls = self._services.calls
        found = calls.attempt(self.name, path, path, partial(read, path))
        self._has_read_all &= not calls.hangs(self.name, path)
        return found

    def collect(self, round: Round) -> Report:
        jobs = {job.key: job for job in round.jobs}
        self._credits = {key: each for key, each in self._credits.items() if key in jobs}
        ends = {(job.key, job.ended_at) for job in round.jobs if not job.live}
        live = [job.key for job in round.jobs if job.live]
        since_then = {*live, *(key for key, _ in ends - self._ends)}
        credited = self._alone if since_then == {self._alone} else None
        self._ends, self._alone = ends, live[0] if len(live) == 1 else None
        self._has_read_all = True
        counters = dict(self.read()) if credited or self._alone else {}
        report = Report(success=self._has_read_all, is_idle=not self._alone)
        if credited:
            report.samples[credited] = self._credit(jobs[credited], counters, round.now)
        self._before, self._before_at = counters, round.now
        return report

    def _credit(
        self, job: JobView, counters: Mapping[Hashable, NodeCounters], now: float
    ) -> list[Sample]:
        if not (credit := self._credits.get(job.key)):
            earlier = self._services.read(job, self.alone_time) or 0
            credit = self._credits[job.key] = _Credit(earlier / 1000)
        credit.seconds += (span := now - self._before_at)
        for identity, each in counters.items():
            gains, labels = _gains(self._before.get(identity), each, span), (*each.labels.items(),)
            has_room = labels in credit.totals or len(credit.totals) < _MOST_MEMBERS
            if any(gains.values()) and has_room:
                totals = credit.totals.setdefault(labels, {})
                totals.update({r: totals.get(r, 0) + gain for r, gain in gains.items()})
        return [
            Sample({self.alone_time: round(credit.seconds * 1000)}),
            *(Sample(dict(v), self.label_set, dict(k)) for k, v in credit.totals.items()),
        ]


def _gains(before: NodeCounters | None, now: NodeCounters, span: float) -> Mapping[Reading, int]:
    """Nothing across a remount or a clearing, unless all that is counted is known to be new."""
    if not before or (now.age or 0) < (before.age or 0):
        return now.values if now.age is not None and now.age <= math.ceil(span) else {}
    gains = {r: value - before.values.get(r, value) for r, value in now.values.items()}
    return gains if min(gains.values(), default=0) >= 0 else {}
