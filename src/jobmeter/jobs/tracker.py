"""Keeps the roster in step with the node: notices first, and a periodic rescan behind them."""

import logging
import os
import select
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from queue import SimpleQueue

from jobmeter._native.sampler import Sampler
from jobmeter.base.deadline import DeadlineRunner
from jobmeter.cgroup.discovery import Discovery, Inodes
from jobmeter.cgroup.hierarchies import Hierarchy
from jobmeter.cgroup.inotify import Inotify
from jobmeter.jobs.cgroups import Cgroup, Cgroups
from jobmeter.jobs.lifecycle import Clock, Life
from jobmeter.jobs.lookups import Desk
from jobmeter.jobs.spools import Spools
from jobmeter.jobs.table import Roster
from jobmeter.jobs.upsets import Upsets
from jobmeter.jobs.users import Users
from jobmeter.model.node import Node
from jobmeter.schedulers.node_side import NodeSide

log = logging.getLogger(__name__)

_RESCAN = 60
_RESCAN_WITHOUT_NOTICES = 2
_PAUSE_AFTER_FAILURE = 1
_SPOOL_TIMEOUT, _NSS_TIMEOUT, _ONE_SHOT_TIMEOUT = 1.0, 0.1, 30.0


@dataclass(frozen=True)
class Tracking:
    linger: float = 120
    steps: bool = False
    once: bool = False  # one look, which waits for every answer
    pinned: Mapping[str, Mapping[int, str]] = field(default_factory=dict)


class Tracker:
    def __init__(
        self,
        node: Node,
        hierarchies: Sequence[Hierarchy],
        schedulers: Sequence[NodeSide],
        sampler: Sampler,
        roster: Roster,
        tracking: Tracking,
        clock: Clock,
    ) -> None:
        self._health = health = node.health
        self._sampler = sampler
        self._tracking = tracking
        self._clock = clock
        self._notices = Inotify(health, enabled=not tracking.once)
        self._discovery = Discovery(
            hierarchies, self._is_wanted, self._leads_on, self._notices, health, tracking.pinned
        )
        self._errands = DeadlineRunner()
        self.cgroups = Cgroups(sampler, self._discovery, health)
        life = Life(roster, self.cgroups, tracking.linger, clock, health)
        users = Users(node, self._errands, _ONE_SHOT_TIMEOUT if tracking.once else _NSS_TIMEOUT)
        timeout = _ONE_SHOT_TIMEOUT if tracking.once else _SPOOL_TIMEOUT
        self.desks = [
            Desk(
                scheduler,
                Spools(scheduler, self._notices, health),
                self.cgroups,
                life,
                users,
                self._errands,
                timeout,
                clock,
                health,
            )
            for scheduler in schedulers
        ]
        self._upsets = Upsets(sampler, clock, health)
        self._at_start = True
        self._rescan_at = 0.0
        self._wake = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._waiting: SimpleQueue[threading.Event] = SimpleQueue()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="tracker", daemon=True)
        health.declare("cgroup", "clash", "inotify", "limit", "nss", "unidentified")

    @property
    def is_one_look(self) -> bool:
        return self._tracking.once

    def step(self) -> None:
        """Do all that is due."""
        self._upsets.count()
        if not self._notices.deliver() or self._clock.monotonic() >= self._rescan_at:
            self._rescan()
        paths = self._discovery.take_touched()
        if parents := tuple(f"{parent}/" for parent in self._discovery.removed_parents):
            self._discovery.removed_parents.clear()
            paths.update(path for path in self.cgroups.by_path if path.startswith(parents))
        self._update({path: self._discovery.locate(path) for path in paths})
        for cgroup in self.cgroups.take_changed():
            if not self._at_start:
                self._update({cgroup.path: self._discovery.locate(cgroup.path)})
                self._touch(cgroup)
        for desk in self.desks:
            desk.work(self._at_start)
        self._at_start = False
        if not self._tracking.once:
            self._health.report("inotify", self._notices.complete)
            if not self._notices.complete:
                self._rescan_at = min(
                    self._rescan_at, self._clock.monotonic() + _RESCAN_WITHOUT_NOTICES
                )

    def start(self) -> None:
        self._thread.start()

    def catch_up(self, timeout: float) -> bool:
        """From another thread: wait until what has happened so far is in the roster."""
        if not self._thread.is_alive():
            return self._thread.ident is None
        done = threading.Event()
        self._waiting.put(done)
        os.eventfd_write(self._wake, 1)
        return done.wait(timeout)

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            os.eventfd_write(self._wake, 1)
            self._thread.join(timeout=2)
        if not self._thread.is_alive():
            self._errands.close()
            self._notices.close()
            os.close(self._wake)

    def claimant(self, path: str) -> Desk | None:
        for desk in self.desks:
            if desk.scheduler.claims(path):
                return desk
        return None

    def _run(self) -> None:
        while not self._stopping.is_set():
            waiting = [self._waiting.get() for _ in range(self._waiting.qsize())]
            if waiting and not self._notices.complete:
                self._rescan_at = 0
            try:
                self.step()
            except Exception as error:
                log.debug("tracking failed", exc_info=True)
                self._health.error("internal", "tracking jobs", repr(error))
                self._rescan_at = 0
                self._stopping.wait(_PAUSE_AFTER_FAILURE)
            else:
                for done in waiting:
                    done.set()
            self._wait()

    def _wait(self) -> None:
        due = min(self._rescan_at, *(desk.next_due() for desk in self.desks))
        poller = select.poll()
        for descriptor in (self._wake, self._sampler.fileno(), *self._notices.descriptors()):
            poller.register(descriptor, select.POLLIN)
        ready = poller.poll(max(0, due - self._clock.monotonic()) * 1000)
        if any(descriptor == self._wake for descriptor, _ in ready):
            os.eventfd_read(self._wake)

    def _rescan(self) -> None:
        self._notices.renew()
        for desk in self.desks:
            desk.spools.needs_listing = True
        found = self._discovery.scan()
        self._health.report("cgroup", found is not None)
        wait = _RESCAN_WITHOUT_NOTICES if found is None else _RESCAN
        self._rescan_at = self._clock.monotonic() + wait
        if found is not None:
            self._update({path: {} for path in self.cgroups.by_path} | found)
        for cgroup in self.cgroups.by_path.values():
            if cgroup.dormant:
                cgroup.meter.refresh()

    def _update(self, found: Mapping[str, Inodes]) -> None:
        now = self._clock.monotonic()
        known = self.cgroups.by_path
        changed = [p for p, inodes in found.items() if p not in known or known[p].inodes != inodes]
        # A job comes before its steps, and the kernel numbers inodes in order of age.
        for path in sorted(changed, key=lambda p: (p.count("/"), sorted(found[p].items()))):
            for cgroup in self.cgroups.update(path, found[path], now, self._at_start):
                self._touch(cgroup)

    def _touch(self, cgroup: Cgroup) -> None:
        if step := self._step_of(cgroup.path):
            parent = self.cgroups.by_path.get(os.path.dirname(cgroup.path))
            if not parent:
                return
            if not cgroup.gone:
                parent.steps[step] = cgroup
            cgroup = parent
        if desk := self.claimant(cgroup.path):
            desk.touch(cgroup)

    def _step_of(self, path: str) -> str | None:
        if not self._tracking.steps:
            return None
        parent, _, name = path.rpartition("/")
        desk = self.claimant(parent)
        return desk.scheduler.step_of(name) if desk else None

    def _is_wanted(self, path: str) -> bool:
        return bool(self.claimant(path) or self._step_of(path))

    def _leads_on(self, path: str) -> bool:
        if self._tracking.steps and (desk := self.claimant(path)) and desk.scheduler.has_steps:
            return True
        return any(desk.scheduler.leads_on(path) for desk in self.desks)
