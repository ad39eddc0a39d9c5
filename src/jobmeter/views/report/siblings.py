"""The runs of one script, as a report sees them: an array's tasks, or the jobs of one name."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from jobmeter.views import formatting
from jobmeter.views.report.job import STATES, ReportedJob

_RECENT_SECONDS = 3600


@dataclass
class ReportedSiblings:
    told: Mapping[str, Any]  # the answer of the history's route
    is_array: bool
    # The job whose request is edited, with the others that decide as its `siblings`.
    model: ReportedJob | None = None
    since: float | None = None  # of a name's runs
    notes: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"Array {self.told['array_id']}" if self.is_array else "Jobs named"

    @property
    def name(self) -> str:
        return self.told["name"] or ""

    @property
    def states(self) -> dict[str, int]:
        """In the report's words, the commonest first."""
        counts = {STATES.get(state, state): n for state, n in self.told["states"].items()}
        return counts | ({"waiting": self.told["waiting"]} if self.told.get("waiting") else {})

    @property
    def ids_by_state(self) -> dict[str, list[str]]:
        return {STATES.get(state, state): ids for state, ids in self.told["ids_by_state"].items()}

    def count(self, number: int) -> str:
        return f"{number:,} {'task' if self.is_array else 'job'}{'s' * (number != 1)}"

    def kind(self, name: str) -> int:
        return int(self.told["kinds"].get(name, 0))

    def doubt(self) -> str:
        """Why nothing may be lowered, if there is a cause that the deciding jobs do not show."""
        return next((f"{cause}, so nothing is lowered." for cause in self._doubts()), "")

    def _doubts(self) -> Iterator[str]:
        if self.is_array:
            waiting, last = self.told.get("waiting"), self.told["end_time_seconds"] or 0
            if to_come := self.kind("live") + (waiting or 0):
                yield f"With {self.count(to_come)} yet to end, the greatest need is not known"
            if waiting is None and last > self.told["time"] - _RECENT_SECONDS:
                yield "The scheduler has not reported whether more tasks are waiting"
        if unmeasured := self.kind("unmeasured"):
            yield f"The use of {self.count(unmeasured)} was not fully measured"
        if self._left_out > self.kind("finished"):
            yield f"Most of the {'tasks' if self.is_array else 'jobs'} did not finish"

    @property
    def _left_out(self) -> int:
        """A job of a name that was cancelled as it waited is no part of the work."""
        return self.kind("unfinished") + self.kind("unstarted") * self.is_array

    def caveats(self) -> Iterator[str]:
        """What the request was not learned from, and where it is only a lower bound."""
        cured = self.told.get("cured", [])
        for kind, what, need in (
            ("killed", "ran out of memory", "memory"),
            ("timed_out", "ran out of time", "time"),
        ):
            if kind in self.told.get("lower_bounds", ()):
                stopped = formatting.counted(self.kind(kind), "run")
                yield f"Since {stopped} {what}, the {need} that was used is only a lower bound."
        if cured:
            yield (
                f"A larger request has since fixed what stopped {formatting.listed(cured)}, so "
                "the advice leaves that failure out."
            )
        if self._left_out and self.kind("finished") >= self._left_out:
            yield (
                f"{self.count(self._left_out)} did not finish, though not for lack of memory or "
                "time, and may need more than the others."
            )
        if not self.is_array and self.kind("live"):
            yield f"The {self.count(self.kind('live'))} still running may need more."
        if other := self.kind("other_shape"):
            nodes = formatting.counted(self.told["node_count"], "node")
            runs = formatting.counted(other, "run")
            yield (
                f"This advice is for {nodes}, the size that was used last. It leaves out {runs} "
                "of another size."
            )
