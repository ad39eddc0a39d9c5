"""Gives jobs their GPUs. Until the node shows a sign of one, nothing else of this package loads."""

import argparse
import os
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING

from jobmeter.agent import Agent, Service
from jobmeter.base.findings import Finding
from jobmeter.collectors.gpu.settings import Settings, add_flags, from_flags
from jobmeter.jobs.job import Job

if TYPE_CHECKING:
    from jobmeter.collectors.gpu.collector import Keeper

__all__ = ["add_flags", "create"]

_SIGNS = ("/proc/driver/nvidia/gpus", "/dev/nvidiactl")


def create(flags: argparse.Namespace, agent: Agent) -> Service:
    return GpuService(agent, from_flags(flags))


class GpuService(Service):
    def __init__(self, agent: Agent, settings: Settings) -> None:
        self._agent = agent
        self._settings = settings
        self._signs = [str(agent.node.path(sign)) for sign in _SIGNS]
        self._keeper: Keeper | None = None
        self._is_watching = False  # for a driver that is loaded after the agent has started
        self._looked_at = 0.0

    def read_once(self) -> None:
        if self._has_gpus():
            self._make_keeper().read_once()

    def start(self) -> None:
        if self._has_gpus():
            self._begin()
        else:
            self._is_watching = True

    def stop(self) -> None:
        self._is_watching = False
        if self._keeper:
            self._keeper.stop()

    def before_page(self) -> None:
        if self._is_watching and self._has_driver():
            self._begin_late()

    def job_changed(self, job: Job) -> None:
        if self._keeper:
            self._keeper.notice(job)
        elif self._is_watching:
            is_new = job.found_at >= self._looked_at
            if _was_given_gpus(job) or (is_new and self._has_driver()):
                self._begin_late()

    def job_dropped(self, job: Job) -> None:
        if self._keeper:
            self._keeper.notice(job, dropped=True)

    def findings(self) -> Iterable[Finding]:
        if self._keeper:
            return self._keeper.findings()
        return [Finding("ok", f"no NVIDIA GPUs: there is no {self._signs[0]}")]

    def _has_gpus(self) -> bool:
        with self._agent.roster.lock:
            was_given_some = any(map(_was_given_gpus, self._agent.roster))
        directories = filter(None, (self._settings.read, self._settings.write))
        return was_given_some or self._has_driver() or any(map(_has_mapping, directories))

    def _has_driver(self) -> bool:
        self._looked_at = self._agent.clock.monotonic()
        return any(os.access(sign, os.F_OK) for sign in self._signs)

    def _begin_late(self) -> None:
        with self._agent.roster.lock:
            if self._is_watching:
                self._is_watching = False
                threading.Thread(target=self._begin, name="gpu-start", daemon=True).start()

    def _begin(self) -> None:
        self._make_keeper().start()

    def _make_keeper(self) -> "Keeper":
        from jobmeter.collectors.gpu.collector import Keeper

        keeper = Keeper(self._agent, self._settings)
        with self._agent.roster.lock:
            self._keeper = keeper
            for job in self._agent.roster:
                keeper.notice(job)
        return keeper


def _was_given_gpus(job: Job) -> bool:
    """PBS names GPUs by UUID, which tells something even with no driver to ask."""
    vnodes = job.facts.details.get("own_vnodes", "")
    return vnodes.count(":ngpus=") > vnodes.count(":ngpus=0")


def _has_mapping(directory: os.PathLike[str]) -> bool:
    try:
        return any(entry[0].isdigit() for entry in os.listdir(directory))
    except OSError:
        return False
