"""Runs the collectors: loads each when it is needed, and calls it as the node's jobs change."""

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from jobmeter._native.sampler import Sampler, list_members
from jobmeter.base.clock import Clock
from jobmeter.base.findings import Finding
from jobmeter.collectors.protocol import Declaration, Surroundings
from jobmeter.collectors.runner.budget import Budget
from jobmeter.jobs.inbox import Inbox
from jobmeter.jobs.published import JobObserver, PublishedJobs
from jobmeter.model.job import JobKey, JobState, JobView, MeteredJob
from jobmeter.model.memos import Memos
from jobmeter.model.series import Sample

if TYPE_CHECKING:
    from jobmeter.collectors.runner.worker import Worker

_WAIT_AT_SCRAPE = 2
# Rounds that run at once hand the GIL to and fro at each read, which costs more than the read.
_HEAD_START = 0.005
_MOST_PROCESSES = 32768


class CollectorRunner(JobObserver):
    """Each collector in use has a thread, so that one that hangs delays no other."""

    def __init__(
        self,
        declarations: Sequence[type[Declaration]],
        surroundings: Surroundings,
        sampler: Sampler,
        published: PublishedJobs,
        inbox: Inbox,
        memos: Memos,
        timeout: float | None,
        clock: Clock,
    ) -> None:
        self._health = surroundings.node.health
        self._hierarchies = surroundings.hierarchies
        self._published = published
        self._inbox = inbox
        self._memos = memos
        self._timeout = timeout
        self._clock = clock
        self._budget = Budget(surroundings.sampling.budget, sampler)
        self._revisions: dict[JobKey, int] = {}

        # Each of these is replaced whole, under the lock, and so can be read without it.
        self._lock = threading.Lock()
        ordered = sorted(declarations, key=lambda declaration: declaration.order)
        self._unneeded = tuple(declaration(surroundings) for declaration in ordered)
        self._workers: tuple[Worker, ...] = ()
        self._has_threads = False

    def start(self) -> Iterator[None]:
        """Start each collector that is needed. Yields once it has reported, or has had its time."""
        self._load_needed([job.view for job in self._published.all()])
        started: set[Worker] = set()
        # What one collector finds can call for another.
        while waiting := [worker for worker in self._workers if worker not in started]:
            worker = min(waiting, key=lambda worker: worker.declaration.order)
            started.add(worker)
            worker.start()
            worker.has_reported.wait(2 * self._timeout_of(worker.declaration))
            yield
        self._has_threads = True

    def stop(self) -> None:
        with self._lock:
            self._unneeded = ()
        for worker in self._workers:
            worker.stop()
            if not self._has_threads:
                worker.close()

    def step(self) -> None:
        """In place of the threads: give each collector the round that is due."""
        self._load_needed(())
        for worker in sorted(self._workers, key=lambda worker: worker.declaration.order):
            worker.run_if_due()

    def jobs_changed(self, changed: Sequence[MeteredJob], dropped: Sequence[JobKey]) -> None:
        views = [job.view for job in changed]
        finished = [*dropped, *(job.key for job in views if job.state is JobState.FINAL)]
        gone = [key for key in finished if self._revisions.pop(key, None) is not None]
        # A change of samples alone is some collector's own doing, and is no news.
        news = [
            job
            for job in views
            if job.state is not JobState.FINAL and self._revisions.get(job.key) != job.revision
        ]
        if news:
            self._load_needed(news, all(job.key in self._revisions for job in news))
        self._revisions.update((job.key, job.revision) for job in news)
        are_live = {job.live for job in news}
        for worker in self._workers if news or gone else ():
            worker.note_change(True in are_live, False in are_live, at_once=not self._has_threads)

    def memory_has_risen(self, meters: Collection[int]) -> None:
        """Given their serials."""
        if workers := [worker for worker in self._workers if worker.declaration.on_rise]:
            jobs = self._published.unfinished()
            keys = [job.view.key for job in jobs if job.meter.serial in meters]
            for worker in workers if keys else ():
                worker.note_rise(keys)

    def before_page(self, has_details: bool) -> bool:
        """Have the collectors that read at a scrape do so. Whether the tracker has news of them."""
        self._load_needed(())
        workers = self._workers
        posts = sum(worker.delivery.posts for worker in workers)
        shown = (w for w in workers if has_details or not w.declaration.has_only_details)
        asked = {w: self._ask_for_scrape(w) for w in shown if w.declaration.at_scrape}
        if not self._has_threads:
            self.step()
        deadline = time.monotonic() + _WAIT_AT_SCRAPE
        for worker, done in asked.items():
            if done and not done.wait(max(0, deadline - time.monotonic())):
                self._health.report(worker.declaration.name, False)
        self.check_for_hangs()
        return any(asked.values()) or posts != sum(worker.delivery.posts for worker in workers)

    def check_for_hangs(self) -> None:
        for worker in self._workers:
            worker.check_for_hang()

    def in_use(self) -> dict[str, bool]:
        """The collectors that owe each job a last reading, and whether each would take it now."""
        owing = (worker for worker in self._workers if not worker.declaration.reads_only_live_jobs)
        return {worker.declaration.name: worker.is_working for worker in owing}

    @property
    def stalled_for(self) -> float:
        """Of the collectors that a scrape waits for."""
        at_scrape = (worker for worker in self._workers if worker.declaration.at_scrape)
        return max((worker.stalled_for for worker in at_scrape), default=0)

    def sampling(self) -> tuple[int, float]:
        """The ticks of the collectors that are samplers, and their longest interval."""
        samplers = [worker for worker in self._workers if worker.declaration.is_sampler]
        intervals = (worker.pace.interval for worker in samplers if not worker.is_idle)
        return sum(worker.pace.ticks for worker in samplers), max(intervals, default=0)

    def node_samples(self) -> list[Sample]:
        return [sample for worker in self._workers for sample in worker.delivery.node_samples]

    def findings(self) -> Iterator[Finding]:
        """After one look at the node, when the collectors' threads have ended."""
        jobs = [job.view for job in self._published.all()]
        for worker in self._workers:
            name = worker.declaration.name
            if worker.collector and worker.has_reported.is_set():
                yield from worker.collector.findings(jobs)
            else:
                fix = f"give --no-collector.{name}, if the cause cannot be fixed"
                yield Finding("warn", f"the collector {name} does not load, or hangs", fix)
        for declaration in self._unneeded:
            yield from declaration.findings_when_unneeded()

    def _ask_for_scrape(self, worker: "Worker") -> threading.Event | None:
        if (done := worker.ask_for_scrape()) and self._has_threads:
            done.wait(_HEAD_START)
        return done

    def _load_needed(self, jobs: Sequence[JobView], are_known: bool = False) -> None:
        asked = (each for each in self._unneeded if each.need_depends_on_jobs or not are_known)
        for declaration in filter(lambda each: self._is_needed(each, jobs), asked):
            from jobmeter.collectors.runner.worker import Worker  # most nodes need none

            worker = Worker(
                declaration,
                self._published,
                self._inbox,
                self._budget,
                self._job_of_process,
                self._processes_of,
                self._memos,
                self._timeout_of(declaration),
                self._clock,
            )
            with self._lock:
                if declaration not in self._unneeded:
                    continue  # another thread was first
                self._unneeded = tuple(each for each in self._unneeded if each is not declaration)
                self._workers = (*self._workers, worker)
            self._health.declare(declaration.name)
            if self._has_threads:
                worker.start()

    def _is_needed(self, declaration: Declaration, jobs: Sequence[JobView]) -> bool:
        try:
            return declaration.is_needed(jobs)
        except Exception as error:
            self._health.internal_error(f"collector {declaration.name}", error)
            return False

    def _timeout_of(self, declaration: Declaration) -> float:
        return self._timeout or declaration.timeout

    def _job_of_process(self, pid: int) -> JobKey | None:
        return next(filter(None, (w.delivery.processes.get(pid) for w in self._workers)), None)

    def _processes_of(self, job: JobView) -> list[int]:
        if not job.has_cgroup:
            return [pid for w in self._workers for pid in w.delivery.processes_of(job.key)]
        metered = self._published.get(job.key)
        for hierarchy in self._hierarchies if metered and metered.meter.populated else ():
            if listed := list_members(f"{hierarchy.path}/{job.cgroup_path}", 8 * _MOST_PROCESSES):
                # 0 stands for a process of another namespace.
                return sorted({int(pid) for pid in listed if pid.isdigit() and len(pid) < 10} - {0})
        return []
