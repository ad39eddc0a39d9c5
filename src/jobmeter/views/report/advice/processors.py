"""The advice on GPUs and cores."""

from jobmeter.base.text import natural
from jobmeter.views import formatting
from jobmeter.views.node_usage import NodeUsage, highest
from jobmeter.views.report.advice import cores, time_limit
from jobmeter.views.report.advice.plan import AdvicePlan
from jobmeter.views.report.findings import unused_gpus
from jobmeter.views.report.job import Run


def advise_gpus(plan: AdvicePlan) -> None:
    if plan.doubt or not plan.runs_with("gpu_unused"):
        return
    wanted = [int(count) for count in plan.greatest(_gpus_to_keep)]
    if not any(want < had for want, had in zip(wanted, plan.gpus, strict=True)):
        if len(plan.runs) == 1:
            plan.explain(
                "GPUs: an unused GPU has a lower number than one that was used or not measured. A "
                "program that picks GPUs by number would not find that one, so all are kept."
            )
        return
    grant = plan.editor.set_gpus(list(map(min, wanted, plan.gpus)))
    reason = f"GPUs: {plan.subject} used {max(wanted) or 'none'}{_on_a_node(plan)}."
    nodes = (usage for run in plan.runs for usage in run.usages)
    if max(usage.gpu_count - len(unused_gpus(usage)) for usage in nodes) < max(wanted):
        reason = (
            f"GPUs: {plan.subject} used none beyond the first {max(wanted)}{_on_a_node(plan)}."
            " Those are all kept, since a program may pick GPUs by number."
        )
    if not any(wanted):
        reason += " If its queue takes only jobs with GPUs, choose another queue."
    plan.explain(reason, grant)
    if grant.amounts is not None:
        plan.gpus, plan.is_lowered = list(grant.amounts), True


def _gpus_to_keep(_: Run, usage: NodeUsage) -> int:
    """Up to the last one in use, since programs count their GPUs from the first."""
    if len(usage.gpus) < usage.gpu_count:
        return usage.gpu_count
    unused = unused_gpus(usage)
    names = sorted((gpu.name for gpu in usage.gpus), key=natural)
    return max((n for n, name in enumerate(names, 1) if name not in unused), default=0)


def advise_cpus(plan: AdvicePlan, may_cut: bool) -> None:
    if plan.runs_with("idle_nodes"):
        plan.explain(
            "Nodes: fewer nodes would mean fewer tasks, so their number is kept. Start the "
            "program on all of them, or request only those that it can use."
        )
    is_short = bool(plan.runs_with("cpu_above_allocation"))
    is_wasteful = not plan.doubt and bool(plan.runs_with("one_core", "cpu_unused"))
    if not (is_short or is_wasteful) or not all(plan.cpus):
        return
    threads = [int(count) for count in plan.greatest(lambda _, usage: cores.busy_threads(usage))]
    busy = formatting.counted(max(threads), "core")
    busy += _on_a_node(plan)
    if is_short:  # a program that takes every core that it finds may want more than a queue gives
        plan.explain(
            f"Cores: {plan.subject} kept up to {busy} busy. Request as many, or tell the program "
            "to start no more threads than it has cores."
        )
    else:
        reason = f"Cores: {busy} would do for nearly all that {plan.subject} did."
        _lower(plan, threads, reason, may_cut)


def _lower(plan: AdvicePlan, threads: list[int], reason: str, may_cut: bool) -> None:
    had = [share.cpus or 0 for share in plan.shares]
    # Each busy thread gets a core, since two on one are hardly faster than one.
    wanted = [
        min(share.cpus or 0, count * share.cpus_per_core)
        for count, share in zip(threads, plan.shares, strict=True)
    ]
    if wanted == had:
        return
    granted = highest((plan.last.time_limit, plan.limits.seconds))
    if not (may_cut and time_limit.has_room_for(plan, wanted, granted)):
        plan.explain(f"{reason} With fewer it might exceed its time limit, so the cores are kept.")
        return
    if (each := max(share.cpus_per_core for share in plan.shares)) > 1:
        reason += f" With {each} CPUs in a core, that is {max(wanted)} CPUs."
    grant = plan.editor.set_cpus(wanted)
    plan.explain(reason, grant)
    if grant.amounts is not None:
        plan.cpus, plan.is_lowered = list(grant.amounts), True


def _on_a_node(plan: AdvicePlan) -> str:
    return " on each node" if len(plan.shares) > 1 else ""
