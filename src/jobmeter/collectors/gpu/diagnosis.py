"""What `jobmeter doctor` says of GPUs."""

import os
from collections.abc import Iterator
from pathlib import Path

from jobmeter.base.findings import Finding
from jobmeter.collectors.gpu import inventory, mapping_reader, monitor
from jobmeter.collectors.gpu.assignment import Assignment
from jobmeter.collectors.gpu.inventory import Inventory
from jobmeter.collectors.gpu.nvidia.driver import GPUS
from jobmeter.collectors.gpu.settings import Settings
from jobmeter.collectors.gpu.shares import place_of
from jobmeter.collectors.gpu.usage import GpuUsage
from jobmeter.model.gpus import Gpu
from jobmeter.model.node import Node

_MOST_NAMED = 5
_FIXES = {
    "slurm": "call the packaged slurm-hook from Prolog and Epilog, and list the GPUs in gres.conf",
    "pbs": "enable the devices controller in the cgroup hook's configuration",
}


def findings(
    node: Node, settings: Settings, known: Inventory, ledger: GpuUsage, state: monitor.State | None
) -> Iterator[Finding]:
    if not known.cards:
        yield Finding("warn", f"GPUs: none in {node.proc / GPUS}", "load NVIDIA's driver")
    if state:
        yield _nvml(state)
    elif not settings.nvml:
        yield Finding("ok", "NVML: not used, by --no-gpu.nvml")
    yield from _gpus(known, ledger)
    for name in filter(None, settings.order or ()):
        if not known.find(name):
            yield Finding("warn", f"--gpu.dcgm-order names {name}, which is not on this node")
    yield from _jobs(ledger.live, sees_processes=bool(state and state.is_open))
    if settings.read:
        yield _directory(settings.read, "read", os.R_OK)
    if settings.write:
        yield _directory(settings.write, "write", os.W_OK)


def _nvml(state: monitor.State) -> Finding:
    if state.failure or not state.survey:
        return Finding(
            "warn",
            f"NVML: {state.failure or 'does not answer'}; the use of GPUs is not measured",
            "check that nvidia-smi works for the agent's user, or give --no-gpu.nvml",
        )
    answering, count = len(state.survey.cards), state.survey.count
    return Finding(
        "ok" if answering == count else "warn", f"NVML: {answering} of {count} GPUs answer"
    )


def _gpus(known: Inventory, ledger: GpuUsage) -> Iterator[Finding]:
    gpus = {
        place_of(gpu := inventory.identity(card, instance)): gpu
        for card in known.cards
        for instance in (None, *(part.instance for part in card.slices))
    }
    for holding in ledger.live:
        gpus |= holding.gpus
    for place, gpu in gpus.items():
        holders = [holding for holding in ledger.live if place in holding.gpus]
        told = sorted(f"job {holding.job.jobid}, from {holding.origin}" for holding in holders)
        idle = "divided among jobs" if ledger.holders(place) else "no job"
        yield Finding("ok", f"{_describe(gpu)}: {'; '.join(told) or idle}")


def _describe(gpu: Gpu) -> str:
    title = "GPU with no index" if gpu.index is None else f"GPU {gpu.index}"
    facts = (
        title if gpu.instance is None else f"{title} instance {gpu.instance}",
        None if gpu.minor is None else f"minor {gpu.minor}",
        gpu.instance_uuid or gpu.uuid or "UUID unknown",
        gpu.model,
    )
    return ", ".join(filter(None, facts))


def _jobs(holdings: list[Assignment], sees_processes: bool) -> Iterator[Finding]:
    silent: dict[str, list[str]] = {}
    for holding in holdings:
        if holding.unknown:
            missing = ", ".join(map(str, holding.unknown))
            yield Finding("warn", f"job {holding.job.jobid} has {missing}, not found on this node")
        elif holding.is_unspoken_for:
            silent.setdefault(holding.job.scheduler, []).append(holding.job.jobid)
    seen = "show only once used" if sees_processes else "cannot be known"
    for scheduler, jobids in silent.items():
        some = ", ".join(sorted(jobids)[:_MOST_NAMED])
        jobs = f"{len(jobids)} jobs, such as {some}" if jobids[1:] else f"job {some}"
        yield Finding(
            "warn",
            f"no source speaks for {jobs}: GPUs {seen}",
            _FIXES.get(scheduler, "name a hook's files with --gpu.dcgm-mapping.read"),
        )


def _directory(directory: Path, verb: str, access: int) -> Finding:
    # The writer makes its directory, so then it is the nearest one above that counts.
    chain = [directory, *(directory.absolute().parents if access == os.W_OK else ())]
    nearest = next(filter(os.path.exists, chain), directory)
    if not os.access(nearest, access | os.X_OK, effective_ids=True):
        return Finding(
            "warn",
            f"DCGM mapping: cannot {verb} {directory}",
            "give it to the agent's user; the packaged unit can write /run/jobmeter/dcgm",
        )
    if access == os.R_OK and mapping_reader.is_open_to_all(directory):
        return Finding(
            "warn",
            f"DCGM mapping: {directory} is ignored, since any user can write it",
            "let only root write there",
        )
    return Finding("ok", f"DCGM mapping: can {verb} {directory}")
