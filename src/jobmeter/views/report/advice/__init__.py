"""What to request next time, and why. docs/users/report.md has the rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from jobmeter.model.request import Edit
from jobmeter.views.report.advice import memory, processors, time_limit
from jobmeter.views.report.advice.plan import AdvicePlan
from jobmeter.views.report.job import ReportedJob
from jobmeter.views.report.report_settings import ReportSettings

_UNSEEN_COMMANDS = (
    "Commands in the script may depend on the old request. --script=FILE checks them, and prints "
    "the script with these lines."
)


@dataclass(frozen=True)
class Advice:
    """Amounts are the greatest on any node. None is unknown."""

    nodes: int
    cpus: int | None = None
    gpus: int | None = None
    memory: int | None = None
    memory_need_known: bool = False
    seconds: int | None = None
    edits: list[Edit] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    condition: str = ""  # what must be true for a lowered request to be safe, after an "if"
    script: str | None = None  # with the edits made
    warnings: list[str] = field(default_factory=list)  # about the script


def advise(
    jobs: Sequence[ReportedJob],
    settings: ReportSettings,
    script: str | None = None,
    doubt: str = "",
) -> Advice:
    """Edits the request of the first job, so that it covers every run of all of them.

    `doubt` is a sentence that says why nothing may be lowered.
    """
    last = jobs[0].runs[-1]
    if not settings.advises or jobs[0].step or last.is_unseen:
        return Advice(last.node_count, script=script)
    covered = [*jobs, *(jobs[0].siblings or ())]
    for may_cut_cores in (True, False):
        plan = AdvicePlan(covered, settings.headroom, script, doubt or jobs[0].doubt)
        processors.advise_gpus(plan)
        processors.advise_cpus(plan, may_cut_cores)
        memory.advise(plan)
        time_limit.advise(plan)
        # The editor may have been unable to give the time that the cut had counted on.
        if time_limit.has_room_for(plan, plan.cpus, plan.seconds or last.time_limit):
            break
    if plan.doubt:
        plan.reasons.append(plan.doubt)
    if plan.is_lowered and script is None and plan.editor.edits():
        plan.reasons.append(_UNSEEN_COMMANDS)
    return Advice(
        nodes=last.node_count,
        cpus=max(filter(None, plan.cpus), default=None),
        gpus=max(plan.gpus) if last.gpu_count else None,
        memory=plan.memory,
        memory_need_known=plan.memory_need_known,
        seconds=plan.seconds,
        edits=plan.editor.edits(),
        reasons=[*plan.reasons, *jobs[0].caveats],
        condition=" and ".join(plan.conditions) if plan.is_lowered else "",
        script=None if script is None else plan.editor.script(),
        warnings=plan.editor.warnings(),
    )
