"""One pass over the jobs that have no cgroup: from their schedulers' origins to their meters."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from jobmeter._native.procfs import Process
from jobmeter.agent import Agent
from jobmeter.cgroup import readings
from jobmeter.collectors.processes.accounting import Usage
from jobmeter.collectors.processes.membership import JobProcesses, Membership
from jobmeter.collectors.processes.reader import Reader
from jobmeter.collectors.processes.totals import push_cpu_time
from jobmeter.jobs.job import Job
from jobmeter.jobs.users import Users
from jobmeter.model.facts import UNKNOWN, Facts

# /proc counts in hundredths of a second, which is 2% of this.
_SHORTEST_RATE_SPAN = 0.5
_MOST_ASKED = 8
_FIRST_RETRY = 0.1


@dataclass(eq=False)
class _Followed:
    job: Job
    family: JobProcesses = field(default_factory=JobProcesses)
    is_active: bool = False
    since: float = field(default_factory=time.monotonic)
    ask_scheduler_at: float | None = None
    ask_processes_at: float | None = 0
    rated_at: float = 0

    def retry_time(self) -> float:
        """Twice as late each time."""
        now = time.monotonic()
        return now + max(now - self.since, _FIRST_RETRY)


class Survey:
    """For use from one thread."""

    def __init__(self, agent: Agent, reader: Reader) -> None:
        self._agent = agent
        self._reader = reader
        self._desks = {desk.scheduler.name: desk for desk in agent.tracker.desks}
        self._membership = Membership(reader, agent.node.trusted_owners)
        self._users = Users(agent.node, reader.errands, reader.timeout)
        self._followed: dict[Job, _Followed] = {}
        self._live: dict[Job, _Followed] = {}

    @property
    def has_work(self) -> bool:
        return any(e.is_active or e.ask_scheduler_at is not None for e in self._live.values())

    def job_of(self, pid: int) -> Job | None:
        """As of the last pass. Unlike the rest, for any thread."""
        family = self._membership.family_at(pid)
        entries = list(self._live.values()) if family else []
        return next((entry.job for entry in entries if entry.family is family), None)

    def note_change(self, job: Job) -> None:
        """An ended job keeps its ledger while it lingers, since its next step can revive it."""
        with self._agent.roster.lock:
            is_wanted = job in self._agent.roster and not job.cgroup_path
            is_live = is_wanted and job.live
        entry = self._followed.setdefault(job, _Followed(job))
        if is_live:
            self._live[job], entry.ask_scheduler_at = entry, 0
            return
        self._live.pop(job, None)
        if entry.is_active:
            if is_wanted:  # its starter may still be there, with the last of its time
                self._read(entry.family.uid, [entry], is_tick=False)
            self._membership.leave(entry.family)
        entry.is_active = False
        if not is_wanted:
            del self._followed[job]

    def run(self, is_tick: bool) -> bool:
        """Rates come from ticks alone, so that a scrape changes none. False if a read hung."""
        now = time.monotonic()
        for entry in self._live.values():
            if entry.ask_scheduler_at is not None and entry.ask_scheduler_at <= now:
                self._ask_scheduler(entry)
        by_user: defaultdict[int | None, list[_Followed]] = defaultdict(list)
        for entry in self._live.values():
            if entry.is_active:
                by_user[entry.family.uid].append(entry)
        if not by_user:
            return True

        unplaced = self._membership.update()
        # The spool can name a new task's origin late, and without a notice.
        if uids := {seen.uid for seen in unplaced if self._membership.may_begin_a_task(seen)}:
            for entry in (entry for uid in uids for entry in by_user[uid]):
                self._ask_scheduler(entry)
            unplaced = self._membership.place(unplaced)
        self._membership.adopt_orphans(unplaced)
        return all([self._read(uid, jobs, is_tick) for uid, jobs in by_user.items()])  # noqa: C419

    def _ask_scheduler(self, entry: _Followed) -> None:
        job, desk = entry.job, self._desks[entry.job.scheduler]
        call = partial(desk.scheduler.origins, job.jobid, desk.spools.files(job.jobid), job.facts)
        answer = self._reader.attempt(job.scheduler, f"job {job.jobid}", call)
        if answer is None:
            entry.ask_scheduler_at = entry.retry_time()
            return
        origins, facts = answer
        if job.facts.user is None:
            facts, _ = self._users.complete(facts)
        self._add_facts(job, facts)
        lacks_owner = origins and job.facts.uid is None
        entry.ask_scheduler_at = entry.retry_time() if lacks_owner else None
        self._membership.set_owner(entry.family, job.facts.uid)
        if not entry.is_active and (origins or job.source == "processes"):
            entry.is_active = True
            self._membership.enter(entry.family)
        self._membership.set_origins(entry.family, origins)

    def _add_facts(self, job: Job, facts: Facts) -> None:
        if facts is not UNKNOWN:
            with self._agent.roster.lock:
                if (known := facts.updated(job.facts)) != job.facts:
                    job.facts = known
                    self._agent.roster.announce(job)

    def _read(self, uid: int | None, jobs: list[_Followed], is_tick: bool) -> bool:
        orders = [entry.family.ledger.in_reading_order() for entry in jobs]
        processes = [process for order in orders for process in order]
        failures = self._reader.update(uid, processes) if processes else {}
        if failures is None:
            return False
        for process, number in failures.items():
            self._reader.note_failure(process.pid, number)
        for entry, order in zip(jobs, orders, strict=True):
            if entry.family.start is None:
                continue  # absent is not zero
            usage, departed = entry.family.ledger.settle(_among(order, failures))
            self._membership.remove(departed)
            self._push(entry, usage, is_tick)
            self._ask_processes(entry)
        return True

    def _push(self, entry: _Followed, usage: Usage, is_tick: bool) -> None:
        job, now = entry.job, time.monotonic()
        rate = not entry.rated_at or (is_tick and now - entry.rated_at >= _SHORTEST_RATE_SPAN)
        if rate:
            entry.rated_at = now
        values = {
            readings.MAJOR_FAULTS: usage.spent.major_faults,
            readings.MEMORY_USAGE: usage.anon + usage.shmem,
            readings.MEMORY_ANON: usage.anon,
            readings.MEMORY_SHMEM: usage.shmem,
            readings.MEMORY_SWAP: usage.swap,
            readings.PROCESSES: usage.processes,
            readings.THREADS: usage.threads,
        }
        user, system = (
            usage.spent.user * readings.CLOCK_TICK,
            usage.spent.system * readings.CLOCK_TICK,
        )
        with self._agent.roster.lock:
            if job.cgroup_path:
                return
            push_cpu_time(job, user, system)
            if job.live:
                job.meter.push(values, sample=True, rate=rate)
            if job.source != "processes":
                job.source = "processes"
                self._agent.roster.announce(job)

    def _ask_processes(self, entry: _Followed) -> None:
        due, job, family = entry.ask_processes_at, entry.job, entry.family
        if due is None or not family.ledger.members or due > time.monotonic():
            return
        pids = [process.pid for process in family.ledger.members[:_MOST_ASKED]]
        call = partial(self._desks[job.scheduler].scheduler.ask_processes, pids)
        facts = self._reader.attempt(("tasks", family.uid), f"job {job.jobid}", call)
        entry.ask_processes_at = None if facts else entry.retry_time()
        self._add_facts(job, facts or UNKNOWN)


def _among(processes: list[Process], failures: dict[Process, int]) -> dict[Process, int]:
    return {p: failures[p] for p in processes if p in failures} if failures else {}
