"""What `jobmeter doctor` says of GPUs."""

import os
from collections.abc import Iterator
from pathlib import Path

from jobmeter.base.findings import Finding, some_jobs
from jobmeter.collectors.gpu import inventory, mapping_reader
from jobmeter.collectors.gpu.amd import topology
from jobmeter.collectors.gpu.assignment import Assignment
from jobmeter.collectors.gpu.inventory import Inventory
from jobmeter.collectors.gpu.makers import AMD
from jobmeter.collectors.gpu.nvidia.driver import GPUS
from jobmeter.collectors.gpu.session import GpuSession
from jobmeter.collectors.gpu.settings import GpuSettings
from jobmeter.collectors.gpu.shares import place_of
from jobmeter.collectors.gpu.sources import GpuSources
from jobmeter.collectors.gpu.usage import GpuUsage
from jobmeter.model.gpus import Gpu
from jobmeter.model.node import Node


def findings(
    node: Node,
    settings: GpuSettings,
    sources: GpuSources,
    known: Inventory,
    usage: GpuUsage,
    session: GpuSession | None,
) -> Iterator[Finding]:
    kfd = node.path(topology.KFD)
    if not known.cards and sources.maker is AMD:
        yield Finding("warn", f"GPUs: none that can be read in {kfd}", AMD.fix)
    elif not known.cards:
        fix = "load NVIDIA's or AMD's driver; GPUs of other makers are only counted"
        yield Finding("warn", f"GPUs: none in {node.proc / GPUS}", fix)
    elif sources.maker is not AMD and os.path.isdir(kfd):
        yield Finding("ok", f"the GPUs in {kfd} are not read, since the node also has NVIDIA GPUs")
    if session:
        yield _answers(session)
        for card in known.cards:
            if session.reading and (gap := session.reading.gaps.get(card.uuid)):
                yield Finding("warn", f"GPU {card.index} {gap}")
        if session.why_it_stays:
            yield Finding(
                "warn",
                f"NVML stays attached while jobs use GPUs, since {session.why_it_stays}, "
                "and that may block the reset of a free GPU",
                "run nvidia-persistenced, if a Prolog or Epilog resets GPUs",
            )
    elif not settings.nvml:
        yield Finding("ok", "NVML: turned off by --no-gpu.nvml")
    yield from _gpus(known, usage)
    for name in filter(None, settings.order or ()):
        if not known.find(name):
            yield Finding("warn", f"--gpu.dcgm-order names {name}, which is not on this node")
    yield from _unnamed(usage.live, known)
    yield from _jobs(usage.live, sources, sees_processes=bool(session and session.is_open))
    if settings.read:
        yield _directory(settings.read, "read", os.R_OK)
    if settings.write:
        yield _directory(settings.write, "write", os.W_OK)


def _answers(session: GpuSession) -> Finding:
    title = session.maker.title
    if session.call.failure or not session.reading:
        return Finding(
            "warn",
            f"{title}: {session.call.failure or 'does not answer'}; "
            "the use of GPUs is not measured",
            session.maker.fix,
        )
    answering, count = len(session.reading.cards), session.reading.count
    return Finding(
        "ok" if answering == count else "warn", f"{title}: {answering} of {count} GPUs answer"
    )


def _gpus(known: Inventory, usage: GpuUsage) -> Iterator[Finding]:
    gpus = {
        place_of(gpu := inventory.identity(card, instance)): gpu
        for card in known.cards
        for instance in (None, *(part.instance for part in card.slices))
    }
    for assignment in usage.live:
        gpus |= assignment.gpus
    for place, gpu in gpus.items():
        holders = [assignment for assignment in usage.live if place in assignment.gpus]
        told = sorted(
            f"job {assignment.job.jobid}, from {assignment.origin}" for assignment in holders
        )
        idle = "divided among jobs" if usage.holders(place) else "no job"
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


def _unnamed(assignments: list[Assignment], known: Inventory) -> Iterator[Finding]:
    for each in assignments:
        allocated = each.job.facts.allocation.gpus or 0
        named = len(each.gpus) if known.cards else 0
        if named < allocated:
            yield Finding(
                "warn",
                f"job {each.job.jobid}: {allocated - named} of its {allocated} allocated GPUs "
                "cannot be identified through a driver, so their use is not measured",
            )


def _jobs(
    assignments: list[Assignment], sources: GpuSources, sees_processes: bool
) -> Iterator[Finding]:
    unclaimed: dict[str, list[str]] = {}
    for assignment in assignments:
        if assignment.unknown:
            missing = ", ".join(map(str, assignment.unknown))
            yield Finding(
                "warn",
                f"job {assignment.job.jobid} was allocated {missing}, which cannot be found "
                "on this node",
            )
        elif assignment.is_unclaimed:
            unclaimed.setdefault(assignment.job.scheduler, []).append(assignment.job.jobid)
    seen = "they appear only once they are used" if sees_processes else "they cannot be measured"
    for scheduler, jobids in unclaimed.items():
        side = sources.side_of(scheduler)
        yield Finding(
            "warn",
            f"cannot determine the GPUs of {some_jobs(sorted(jobids))}, so {seen}",
            side.fix if side else "point --gpu.dcgm-mapping.read at your DCGM hook's files",
        )


def _directory(directory: Path, verb: str, access: int) -> Finding:
    # The writer makes its directory, so then it is the nearest one above that counts.
    chain = [directory, *(directory.absolute().parents if access == os.W_OK else ())]
    nearest = next(filter(os.path.exists, chain), directory)
    if not os.access(nearest, access | os.X_OK, effective_ids=True):
        return Finding(
            "warn",
            f"DCGM mapping: cannot {verb} {directory}",
            "give the agent's user access to it; the packaged unit can write /run/jobmeter/dcgm",
        )
    if access == os.R_OK and mapping_reader.is_open_to_all(directory):
        return Finding(
            "warn",
            f"DCGM mapping: {directory} is ignored, since any user can write it",
            "let only root write there",
        )
    return Finding("ok", f"DCGM mapping: can {verb} {directory}")
