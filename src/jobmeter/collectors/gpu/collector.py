"""Keeps every job's GPUs, and the mapping files, up to date. Has a thread, and never calls NVML."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Sequence
from functools import partial

from jobmeter.agent import Agent
from jobmeter.base.findings import Finding
from jobmeter.collectors.gpu import diagnosis, inventory, mapping_writer, monitor, sources
from jobmeter.collectors.gpu.assignment import Assignment
from jobmeter.collectors.gpu.owners import find_owners
from jobmeter.collectors.gpu.settings import Settings
from jobmeter.collectors.gpu.usage import GpuUsage
from jobmeter.jobs.job import Job
from jobmeter.model.gpus import GpuReading

log = logging.getLogger(__name__)

_REVIEW = 30  # how often all is read and written again, though nothing is known to have changed
_READ_MAPPING = 0.5
_RETRY = 1
_SHORTEST_PAUSE = 0.05
_WAIT_AT_START = 1
_WAIT_ONCE = 2 * monitor.PATIENCE


class Keeper:
    def __init__(self, agent: Agent, settings: Settings) -> None:
        self._agent = agent
        self._node = agent.node
        self._roster = agent.roster
        self._health = agent.node.health
        self._settings = settings
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._once = agent.tracker.is_one_look
        self._sources = sources.Sources(agent.node, settings.read, self._once)
        self._monitor = monitor.Monitor(settings.interval, self._health, self._wake.set)
        self._ledger = GpuUsage()
        self._inventory = inventory.Inventory()

        self._stamps: dict[Job, object] = {}  # these two are used under the roster's lock
        self._touched: set[Job] = set()
        self._holdings: dict[Job, Assignment] = {}
        self._asked_with: dict[Assignment, object] = {}
        self._ask_at: dict[Assignment, float] = {}
        # Slurm's indices may count MIG instances, so these are asked again once NVML has spoken.
        self._provisional: set[Assignment] = set()
        self._lingering: set[Assignment] = set()  # ended, and still to get their last energy
        self._entered: GpuReading | None = None
        self._written: dict[str, bytes] | None = None
        self._review_at = self._mapping_at = 0.0
        self._write_at = math.inf
        self._is_wanted = self._was_hanging = False
        self._health.declare("gpu", *["nvml"] * settings.nvml)
        self._health.declare(*["dcgm_mapping"] * bool(settings.read or settings.write))

    def notice(self, job: Job, dropped: bool = False) -> None:
        """Under the roster's lock."""
        stamp = None if dropped else (job.live, job.exported, sources.stamp(job))
        if self._stamps.get(job) == stamp:
            return
        if dropped:
            del self._stamps[job]
        else:
            self._stamps[job] = stamp
        self._touched.add(job)
        self._wake.set()

    def read_once(self) -> None:
        self._first_steps(_WAIT_ONCE)

    def start(self) -> None:
        self._first_steps(_WAIT_AT_START)
        threading.Thread(target=self._run, name="gpu", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        self._monitor.want(False)

    def findings(self) -> Iterable[Finding]:
        if self._may_use_nvml() and not self._is_wanted:
            self._monitor.want(True)
            self._monitor.wait_for(lambda state: state.attempts, _WAIT_ONCE)
            self._update_inventory(self._monitor.state)
        state = self._monitor.state if self._may_use_nvml() else None
        return diagnosis.findings(self._node, self._settings, self._inventory, self._ledger, state)

    def _first_steps(self, patience: float) -> None:
        """The files of a job that only NVML can place should outlast a restart of the agent."""
        self._guarded_step(may_write=False)
        if self._is_wanted:
            self._monitor.wait_for(lambda state: state.attempts, patience)
        self._guarded_step(may_write=True)

    def _run(self) -> None:
        while not self._stopping.wait(_SHORTEST_PAUSE):
            self._wake.wait(self._next_due() - time.monotonic())
            self._wake.clear()
            if not self._stopping.is_set():
                self._guarded_step(may_write=True)
        self._monitor.want(False)
        self._sources.close()

    def _next_due(self) -> float:
        due = [self._review_at, self._write_at, *self._ask_at.values()]
        if self._ledger.live:
            due.append(self._mapping_at)
        if self._is_wanted or self._monitor.state.is_open:
            due.append(time.monotonic() + max(_RETRY, 2 * self._monitor.interval))
        if not self._was_hanging:
            due.append(self._monitor.hangs_at)
        return min(due)

    def _guarded_step(self, may_write: bool) -> None:
        try:
            self._step(may_write)
        except Exception as error:
            log.debug("keeping GPUs failed", exc_info=True)
            self._health.error("internal", "keeping GPUs", repr(error))
            self._review_at = 0
            self._stopping.wait(_RETRY)

    def _step(self, may_write: bool) -> None:
        now, state = time.monotonic(), self._monitor.state
        is_review = now >= self._review_at
        touched = self._take_touched()
        if is_review:
            self._review_at = now + _REVIEW
            self._sources.forget_configuration()
        if is_review or any(holding.job.live for holding in touched):
            self._sources.read_driver()
        has_other_gpus = self._update_inventory(state)
        everyone = has_other_gpus or is_review
        if touched or now >= self._mapping_at:
            everyone |= self._sources.read_mapping()
            self._mapping_at = now + _READ_MAPPING if self._settings.read else math.inf
        changed = touched | self._ask_schedulers(touched, state, has_other_gpus)
        if everyone:
            changed.update(holding for holding in self._holdings.values() if holding.job.live)
        moved = [holding for holding in changed if self._resolve(holding, state)]
        if changed or is_review:
            self._ledger.set_live(h for h in self._holdings.values() if h.job.live)
        ended = {holding for holding in touched if not holding.job.live and holding.gpus}
        self._lingering |= ended

        survey = self._take_survey(state)
        self._publish({*changed, *self._lingering, *self._ledger.live}, survey)
        self._is_wanted = self._may_use_nvml() and any(
            holding.gpus or (holding.is_unspoken_for and holding.job.exported)
            for holding in self._ledger.live
        )
        self._monitor.want(self._is_wanted, hurry=bool(moved or ended))
        if may_write:
            self._write_mapping(is_review)

    def _take_touched(self) -> set[Assignment]:
        with self._roster.lock:
            jobs, self._touched = self._touched, set()
            dropped = {job for job in jobs if job not in self._stamps}
        gone = {self._holdings.pop(job) for job in dropped if job in self._holdings}
        for holding in gone:
            self._asked_with.pop(holding, None)
            self._ask_at.pop(holding, None)
        if gone:
            self._provisional -= gone
            self._lingering -= gone
            self._ledger.set_live(h for h in self._ledger.live if h not in gone)
        return {self._holdings.setdefault(job, Assignment(job)) for job in jobs - dropped}

    def _update_inventory(self, state: monitor.State) -> bool:
        before = self._inventory
        self._inventory = inventory.combine(
            self._sources.driver, state.survey, state.is_open, self._settings.order
        )
        return self._inventory != before

    def _ask_schedulers(
        self, touched: set[Assignment], state: monitor.State, has_other_gpus: bool
    ) -> set[Assignment]:
        now = time.monotonic()
        due = {holding for holding, moment in self._ask_at.items() if moment <= now}
        for holding in touched:
            job = holding.job
            # What Slurm's indices meant when the job started holds for all its life.
            is_news = self._asked_with.get(holding) != sources.stamp(job)
            if is_news or (job.live and job.scheduler == "pbs"):
                due.add(holding)
        if has_other_gpus:  # indices meant nothing while the driver did not answer
            due |= {h for h in self._holdings.values() if h.job.live and not h.told}
        if state.is_open:
            due |= {holding for holding in self._provisional if holding.job.live}
            self._provisional.clear()
        else:
            self._provisional |= due
        if asked := list(due):
            self._asked_with.update({holding: sources.stamp(holding.job) for holding in asked})
            moments = self._sources.ask(asked, self._inventory.cards)
            self._ask_at.update(zip(asked, moments, strict=True))
        return due

    def _resolve(self, holding: Assignment, state: monitor.State) -> bool:
        """Whether the job now holds other GPUs. One that has ended keeps those that it had."""
        before = holding.gpus.keys()
        if not holding.job.live and (before or holding.released):
            return False
        holding.listed = self._sources.listed(holding.job)
        holding.resolve(self._inventory)
        has_last_word = state.is_open or state.failure or not self._may_use_nvml()
        if holding.unknown and has_last_word and self._inventory.cards:
            missing = ", ".join(map(str, holding.unknown))
            self._health.error("gpu", f"job {holding.job.jobid}", f"has {missing}, not found here")
        return holding.gpus.keys() != before

    def _take_survey(self, state: monitor.State) -> GpuReading | None:
        """Enters a new survey in the ledger, and returns the one in force."""
        hangs = time.monotonic() >= self._monitor.hangs_at
        if hangs and not self._was_hanging:
            self._health.error("nvml", "a call to NVML", f"no answer in {monitor.PATIENCE:g} s")
        self._was_hanging = hangs
        if hangs or state.attempts:
            self._health.report("nvml", not (hangs or state.failure))
        if hangs or state.failure:
            self._ledger.interrupt()
            return None
        if state.survey and state.survey is not self._entered:
            self._entered = survey = state.survey
            pids = {process.pid for use in survey.uses.values() for process in use.processes or ()}
            jobs = [holding.job for holding in self._ledger.live] if pids else []
            self._ledger.enter(survey, find_owners(self._agent, pids, jobs), self._inventory)
        return state.survey if state.is_open else None

    def _publish(self, holdings: Iterable[Assignment], survey: GpuReading | None) -> None:
        """All at once, so that a page never shows one sharer's view without the other's."""
        concerned = [h for h in holdings if h.gpus or h.released or h.job.gpus]
        # One look cannot tell what energy a job has used so far.
        news = [(h.job, self._ledger.gpus(h, survey, not self._once)) for h in concerned]
        with self._roster.lock:
            for job, gpus in news:
                if gpus != job.gpus:
                    job.gpus = gpus
                    self._roster.announce(job)
        self._lingering = set(filter(self._ledger.is_counting, self._lingering))

    def _may_use_nvml(self) -> bool:
        has_driver = self._sources.driver.cards or self._node.path("/dev/nvidiactl").exists()
        return self._settings.nvml and bool(has_driver)

    def _write_mapping(self, is_review: bool) -> None:
        directory = self._settings.write
        if not directory or self._settings.only_looks:
            return
        wanted = _mapping(self._ledger.live)
        if is_review or time.monotonic() >= self._write_at or wanted != self._written:
            self._written, self._write_at = wanted, math.inf
            write = partial(mapping_writer.reconcile, directory, wanted, self._settings.leave_empty)
            if not self._sources.attempt("write", directory, lambda: write() or True):
                self._write_at = time.monotonic() + _RETRY


def _mapping(holdings: Sequence[Assignment]) -> dict[str, bytes]:
    jobids: dict[str, list[str]] = {}
    for holding in holdings:
        for name in filter(None, map(mapping_writer.file_name, holding.gpus.values())):
            jobids.setdefault(name, []).append(holding.job.jobid)
    return {name: mapping_writer.render(own) for name, own in jobids.items()}
