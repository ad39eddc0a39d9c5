"""Takes one collector's reports to where they belong: the meters, the tracker and the page."""

import threading
from collections.abc import Mapping, Sequence

from jobmeter._native.sampler import Meter
from jobmeter.collectors.protocol import Declaration, Report
from jobmeter.jobs.inbox import Inbox
from jobmeter.jobs.published import PublishedJobs
from jobmeter.model.job import JobKey, JobUpdate, MeteredJob
from jobmeter.model.series import JOB, Sample

_NO_SAMPLES: Sequence[Sample] = ()


class Delivery:
    """A job's own readings go straight into its meter, as the sampler's do. All else about a job
    is for the tracker to write, and is sent only when it changes.
    """

    def __init__(self, declaration: Declaration, published: PublishedJobs, inbox: Inbox) -> None:
        self.node_samples = _NO_SAMPLES
        self.processes: Mapping[int, JobKey] = {}
        self._by_job: tuple[Mapping[int, JobKey], dict[JobKey, list[int]]] = self.processes, {}
        self.posts = 0
        self._collector = declaration.name
        self._owes_last_readings = not declaration.reads_only_live_jobs
        self._published = published
        self._inbox = inbox
        self._lock = threading.Lock()  # a scrape withdraws the readings of a collector that hangs
        # Each with the meter that it went into, since a job's next cgroup brings another.
        self._own: dict[JobKey, tuple[Meter, Sequence[Sample]]] = {}
        self._labelled: dict[JobKey, Sequence[Sample]] = {}
        self._last_read: dict[JobKey, float | None] = {}  # the end that it has read after

    def deliver(self, report: Report, jobs: Sequence[MeteredJob]) -> None:
        """`jobs` are those that the round was handed."""
        with self._lock:
            if report.node_samples is not None:
                self.node_samples = tuple(report.node_samples)
            if report.processes is not None:
                self.processes = report.processes
            told = {*report.samples, *report.details, *report.facts, *report.sources}
            if self._owes_last_readings:
                told.update(job.view.key for job in jobs if job.view.ended_at is not None)
            concerned = (job for job in jobs if job.view.key in told)
            updates = [update for job in concerned if (update := self._deliver_to(job, report))]
            present = {job.view.key for job in jobs}
            for kept in (self._own, self._labelled, self._last_read):
                for key in kept.keys() - present:
                    del kept[key]
            if updates:
                self._inbox.post(updates)
                self.posts += 1

    def processes_of(self, key: JobKey) -> list[int]:
        told, by_job = self._by_job
        if told is not self.processes:
            told, by_job = self.processes, {}
            for pid, owner in told.items():
                by_job.setdefault(owner, []).append(pid)
            self._by_job = told, by_job
        return by_job.get(key, [])

    def withdraw_instants(self) -> None:
        """For when the collector has failed or hangs."""
        jobs = self._published.unfinished()
        with self._lock:
            report = Report(
                node_samples=[sample.without_instants() for sample in self.node_samples]
            )
            report.is_complete = False
            for job in jobs:
                samples = (*self._pushed(job), *self._labelled.get(job.view.key, ()))
                report.samples[job.view.key] = [sample.without_instants() for sample in samples]
        self.deliver(report, jobs)

    def _deliver_to(self, job: MeteredJob, report: Report) -> JobUpdate | None:
        view, key = job.view, job.view.key
        labelled = None
        job.meter.details.update(report.details.get(key, ()))
        if (samples := report.samples.get(key)) is not None:
            self._push(job, [sample for sample in samples if sample.label_set is JOB])
            others = tuple(sample for sample in samples if sample.label_set is not JOB)
            if others != self._labelled.get(key, _NO_SAMPLES):
                self._labelled[key] = labelled = others
        is_last = report.is_complete and view.ended_at not in (None, self._last_read.get(key))
        if is_last:
            self._last_read[key] = view.ended_at
        facts, source = report.facts.get(key), report.sources.get(key)
        if labelled is None and not (facts or source or is_last):
            return None
        ended_at = view.ended_at if is_last else None
        return JobUpdate(key, self._collector, labelled, facts, source, ended_at)

    def _pushed(self, job: MeteredJob) -> Sequence[Sample]:
        meter, samples = self._own.get(job.view.key, (None, ()))
        return samples if meter is job.meter else ()

    def _push(self, job: MeteredJob, samples: Sequence[Sample]) -> None:
        earlier, self._own[job.view.key] = self._pushed(job), (job.meter, samples)
        told = {reading for sample in samples for reading in sample.values}
        if left_out := {r: None for sample in earlier for r in sample.values if r not in told}:
            job.meter.push(left_out)
        for sample in samples:
            has_rate = sample.history == "memory and rate"
            job.meter.push(sample.values, sample=bool(sample.history), rate=has_rate)
