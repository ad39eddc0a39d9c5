"""The runs that a request is learned from, what they allow us to say, and the request so far."""

from collections.abc import Callable, Iterator, Sequence

from jobmeter.model.request import Grant, NodeShare, Submission
from jobmeter.views.node_usage import NodeUsage, highest
from jobmeter.views.report.findings import IDLE, SHORTEST_JUDGED, examine
from jobmeter.views.report.job import ReportedJob, Run

_TRACE_OF_WORK = 64 * 2**20  # bytes; a shell and the scheduler's own processes hold less


class AdvicePlan:
    def __init__(
        self, jobs: Sequence[ReportedJob], headroom: float, script: str | None, doubt: str
    ) -> None:
        self.jobs, self.last = jobs, jobs[0].runs[-1]
        self.runs = [run for job in jobs for run in job.runs if run.has_started]
        self.limits, self.headroom = jobs[0].limits, headroom
        self.codes = {id(run): {found.code for found in examine(run)} for run in self.runs}
        self.shares = _shares(self.last)
        self.editor = self.last.submit_side.editor(
            Submission(
                self.shares,
                jobs[0].labels.get("display_id", jobs[0].labels.get("jobid", "")),
                _whole(self.last.time_limit),
                self.last.tasks,
                self.last.request,
                script,
            )
        )
        self.doubt = doubt or next(self._doubts(), "")
        self.conditions = [*self._conditions(), *jobs[0].conditions]
        self.subject = "it" if len(self.runs) == 1 else "its runs" if len(jobs) == 1 else "they"
        self.reasons: list[str] = []
        self.is_lowered = False
        self.cpus = [share.cpus for share in self.shares]
        self.gpus = [share.gpus or 0 for share in self.shares]
        self.memory: int | None = None
        self.memory_need_known = False
        self.seconds: int | None = None

    def runs_with(self, *codes: str) -> list[Run]:
        return [run for run in self.runs if self.codes[id(run)].intersection(codes)]

    def placed(self, run: Run) -> Iterator[tuple[NodeUsage, Sequence[int]]]:
        """Each node of a run, with the shares that it stands for."""
        order = {name: index for index, name in enumerate(run.node_names)}
        is_alike = run.knows_node_order and len(order) == len(self.shares)
        for usage in run.usages:
            yield usage, [order[usage.node]] if is_alike else range(len(self.shares))

    def greatest(self, measure: Callable[[Run, NodeUsage], float | None]) -> list[float]:
        """For each share, over all runs. One that nobody measured gets the greatest of all."""
        found: dict[int | None, float] = {}  # None stands for every share
        for run in self.runs:
            for usage, indices in self.placed(run):
                if (amount := measure(run, usage)) is not None:
                    key = indices[0] if len(indices) == 1 else None
                    found[key] = max(amount, found.get(key, 0))
        most = max(found.values(), default=0)
        least = found.get(None, 0)
        return [max(least, found.get(index, most)) for index in range(len(self.shares))]

    def explain(self, reason: str, grant: Grant | None = None) -> None:
        self.reasons.append(f"{reason} {grant.remark}" if grant and grant.remark else reason)

    def _doubts(self) -> Iterator[str]:
        """Why the runs may need more than they have shown."""
        one = "It" if len(self.jobs) == 1 else "One of them"
        for last in (job.runs[-1] for job in self.jobs):
            if last.running:
                yield f"{one} is still {last.state} and may yet need more, so nothing is lowered."
            elif last.lacked_memory or not last.may_have_finished:
                yield f"{one} did not finish all of its work, so nothing is lowered."
        if any(run.is_partial or run.is_unseen for run in self.runs):
            part = "the run" if len(self.runs) == 1 else "the runs"
            yield f"A part of {part} was not measured, so nothing is lowered."
        held = highest(usage.memory_needed for run in self.runs for usage in run.usages)
        if self._may_have_done_nothing() and (held or 0) < _TRACE_OF_WORK:
            is_busy = any((run.mean_cores or 0) >= IDLE for run in self.runs)
            did = "ran briefly and used little memory" if is_busy else "did next to no work"
            yield f"It {did}, so it does not show what the real work needs."

    def _conditions(self) -> Iterator[str]:
        is_told = all(job.runs[-1].finished_work for job in self.jobs)
        if not is_told or self._may_have_done_nothing():
            yield "this run finished its work" if len(self.jobs) == 1 else "they did their work"
        if self.jobs[0].siblings is None and "array_id" in self.jobs[0].labels:
            yield "no task of its array needs more"

    def _may_have_done_nothing(self) -> bool:
        return all(
            run.elapsed < SHORTEST_JUDGED or "idle" in self.codes[id(run)] for run in self.runs
        )


def _whole(amount: float | None) -> int | None:
    return None if amount is None else round(amount)


def _shares(run: Run) -> list[NodeShare]:
    seen = {
        usage.node: NodeShare(
            usage.node,
            _whole(usage.cpus),
            _whole(usage.figures.get("cores")),
            usage.gpu_count,
            _whole(usage.memory_allocated),
        )
        for usage in run.usages
    }
    names = [*run.node_names, *[""] * run.unnamed_nodes]
    return [seen.get(name) or NodeShare(name) for name in names]
