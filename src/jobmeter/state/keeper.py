"""The thread that turns finished runs into records and keeps the checkpoint."""

import json
import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from jobmeter._native.sampler import release_free_memory
from jobmeter.base.clock import Clock
from jobmeter.base.deadline import DeadlineRunner
from jobmeter.base.files import read_text
from jobmeter.export.json_jobs import JsonJobs
from jobmeter.jobs.published import JobObserver
from jobmeter.jobs.restoring import Inheritance, RestoredRun
from jobmeter.model.job import JobKey, MeteredJob
from jobmeter.model.memos import Memos
from jobmeter.model.node import Node
from jobmeter.model.record import RunRecord
from jobmeter.state import checkpoint, directory
from jobmeter.state.checkpoint import CheckpointFile, Contents, Entry
from jobmeter.state.entries import EntryReader, EntryWriter
from jobmeter.state.record import record_of
from jobmeter.state.record_log import RecordLog
from jobmeter.state.segments import Segments

_DISK_TIMEOUT, _TIMEOUT_AT_START = 5, 10
_TIMEOUT_FOR_A_RUN = 0.005  # more, for each that a write may hold
_PERIOD = 25  # with the timeout, what a kill can cost of a live run
# A short run would otherwise be saved only as it began. It is saved in these periods of its life.
_PERIOD_OF_THE_YOUNG, _SAVED_PERIODS = 4, (1, 3)
_IDLE_PERIOD = 3600
_RETRY = 5
_PAUSE = 0.1  # lets a burst of changes share a write

_Recent = dict[str, tuple[str, ...]]  # as `Inheritance.recorded`, by record id


class StateKeeper(JobObserver):
    """No other thread waits for the disk, but the main one at the start and the stop.

    A record is on disk before the checkpoint calls its run final. So a crash between the two
    leaves a run whose record is among the latest, by which the next agent knows to forget it.
    """

    def __init__(
        self,
        path: Path,
        node: Node,
        reader: EntryReader,
        json_jobs: JsonJobs,
        memos: Memos,
        are_jobs_hidden: Callable[[], bool | None],
        clock: Clock,
    ) -> None:
        self.path = path
        self.records = RecordLog(node.health)
        self.works = False  # its last write did
        self.were_jobs_hidden = False  # when a scheduler's settings were last known
        self._are_jobs_hidden = are_jobs_hidden
        self._node = node
        self._health = node.health
        self._reader = reader
        self._json = json_jobs
        self._memos = memos
        self._clock = clock
        self._disk = DeadlineRunner(node.health, _DISK_TIMEOUT)
        self._boot_id = _boot_id(node)
        self._checkpoint = CheckpointFile(path / directory.CHECKPOINT, self._boot_id)
        self._claim: int | None = None
        self._is_refused = False
        self._loaded: tuple[Contents, _Recent] | None = None
        self._inherit: Callable[[Inheritance], None] | None = None  # until it has been called

        self._lock = threading.Lock()
        self._changed: dict[JobKey, MeteredJob | None] = {}  # None if it is gone
        self._finished: list[MeteredJob] = []
        # Only this class's own threads use these:
        self._jobs: dict[JobKey, MeteredJob] = {}
        self._live: dict[JobKey, MeteredJob] = {}
        self._unsaved: dict[str, MeteredJob | None] = {}  # by record id
        self._writers: dict[str, EntryWriter] = {}
        self._all_due = self._young_due = -math.inf

        self._wake, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="state", daemon=True)
        node.health.declare("state")

    def open(self, inherit: Callable[[Inheritance], None]) -> None:
        """Claim the directory, and hand over what the last agent has left: now, or once it can."""
        self._inherit = inherit
        self._attempt(self._load, _TIMEOUT_AT_START)
        self._hand_over()

    def jobs_changed(self, changed: Sequence[MeteredJob], dropped: Sequence[JobKey]) -> None:
        with self._lock:
            is_news = bool(dropped) or any(map(self._is_news, changed))
            self._changed.update((job.view.key, job) for job in changed)
            self._changed.update(dict.fromkeys(dropped))
        if is_news:
            self._wake.set()

    def run_finished(self, job: MeteredJob) -> None:
        with self._lock:
            self._finished.append(job)
        self._wake.set()

    def record_of(self, job: MeteredJob) -> RunRecord:
        """As it would be if the run ended now. From any thread."""
        return record_of(job, self._json, self._node.hostname, self._clock.time())

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Save every run as it is now."""
        self._stopping.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()
        self._all_due = -math.inf
        if self._inherit or self._claim is not None:  # it has been opened
            self.step()
        self._disk.close()
        if self._claim is not None and not self._disk.hangs("state", "disk"):
            os.close(self._claim)
            self._claim, self._is_refused = None, True

    def step(self) -> float:
        """Do all that is due. Returns when to come back if nothing changes."""
        now, time = self._clock.monotonic(), self._clock.time()
        self._take_changes()
        if is_period_over := now >= self._all_due:
            self._all_due = now + _PERIOD
        young = [job for job in self._live.values() if _age(job, now) <= max(_SAVED_PERIODS)]
        if is_period_over or now >= self._young_due:
            self._young_due = now + _PERIOD_OF_THE_YOUNG
            due = [job for job in young if _age(job, now) in _SAVED_PERIODS]
            due = list(self._live.values()) if is_period_over else due
            self._unsaved.update((job.saved.record_id, job) for job in due)
        if self._is_refused:
            self._unsaved.clear()
            return math.inf
        if self._inherit:
            # Nothing is written over a checkpoint that has not been read.
            self._unsaved.clear()
            if not self._loaded:
                self._attempt(self._load)
            self._hand_over()
            return now + _RETRY

        unsaved, self._unsaved = self._unsaved, {}
        # A write that has run out of time may still be under way, and then ends in any manner.
        whole = list(self._jobs.values())
        write = partial(self._write, unsaved, whole, not self.works, time, is_period_over)
        self.works = self._attempt(write, _DISK_TIMEOUT + _TIMEOUT_FOR_A_RUN * len(whole))
        if not self.works:
            return now + _RETRY
        if is_period_over or not self._jobs:
            release_free_memory()  # what this write and the scrapes since the last have left
        if not (self._live or self._memos.latest):  # an idle node's meters count on
            return now + _IDLE_PERIOD
        return min(self._all_due, self._young_due if young else math.inf)

    def _is_news(self, job: MeteredJob) -> bool:
        known = self._changed.get(job.view.key) or self._jobs.get(job.view.key)
        return not known or known.saved != job.saved

    def _take_changes(self) -> None:
        with self._lock:
            changed, self._changed = self._changed, {}
            finished, self._finished = self._finished, []
        recorded = {job.view.key for job in finished}
        may_write = not (self._inherit or self._is_refused)
        for job in finished:
            if may_write and self.records.is_filling:  # a whole node's jobs can end at once
                may_write = self._attempt(partial(self.records.flush, self._clock.time()))
            try:
                self.records.add(self.record_of(job))
            except Exception as error:  # one run must not cost the others' records
                self._health.internal_error("making a record", error)
            job.meter.drop_trace()
        for key, latest in changed.items():
            known = self._jobs.get(key)
            self._live.pop(key, None)
            if latest is None:
                if known:
                    self._unsaved[self._jobs.pop(key).saved.record_id] = None
                continue
            self._jobs[key] = latest
            if not latest.saved.is_final:
                self._live[key] = latest
            if not known or known.saved != latest.saved or key in recorded:
                self._unsaved[latest.saved.record_id] = latest

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._wake.clear()
            try:
                due = self.step()
            except Exception as error:
                self._health.internal_error("keeping the state", error)
                due = self._clock.monotonic() + _RETRY
            rested_at = self._clock.monotonic() + (_PAUSE if self.works else 1)
            if not self._stopping.is_set():
                self._wake.wait(min(_IDLE_PERIOD, max(0, due - self._clock.monotonic())))
            self._stopping.wait(max(0, rested_at - self._clock.monotonic()))

    def _attempt(self, call: Callable[[], None], timeout: float | None = None) -> bool:
        try:
            self._disk.run(("state", "disk"), call, timeout)
        except OSError as error:
            self._is_refused = isinstance(error, directory.NotOurs)
            self._health.error("state", self.path, error.strerror or error)
            self._health.report("state", False)
            return False
        self._health.report("state", True)
        return True

    def _hand_over(self) -> None:
        if not (self._loaded and self._inherit):
            return
        (contents, recent), inherit = self._loaded, self._inherit
        self._loaded = self._inherit = None
        self._memos.inherit(contents.memos, contents.boot_id == self._boot_id)
        inheritance = Inheritance(
            list(self._restore(contents, recent)),
            has_rebooted=contents.boot_id != self._boot_id,
            away_since=None if contents.is_damaged else contents.time,
            recorded=set(recent.values()),
        )
        inherit(inheritance)

    def _load(self) -> None:
        if self._claim is None:
            self._claim = directory.claim(self.path)
        self.were_jobs_hidden = (self.path / directory.HIDDEN_JOBS).exists()
        contents = checkpoint.read(file := self.path / directory.CHECKPOINT)
        if contents.is_damaged:
            self._health.error("state", file, "is damaged, so some runs' state may be lost")
            with suppress(OSError):
                file.replace(self.path / directory.DAMAGED_CHECKPOINT)
        self.records.segments = Segments(self.path / directory.RECORDS)
        records = map(json.loads, self.records.recently_written())
        recent: _Recent = {
            r["record_id"]: (r["scheduler"], r["jobid"], r.get("run")) for r in records
        }
        self._loaded = contents, recent

    def _restore(self, contents: Contents, recent: _Recent) -> Iterator[RestoredRun]:
        time = self._clock.time()
        for record_id in list(contents.runs):
            try:
                run = self._reader.restore(contents.runs.pop(record_id), time)
            except Exception as error:
                self._health.error("state", "cannot restore a saved run", repr(error))
                continue
            if run.saved.is_final:
                run.meter.drop_trace()
            if run.saved.is_final or record_id not in recent:
                yield run

    def _write(
        self,
        unsaved: dict[str, MeteredJob | None],
        whole: Sequence[MeteredJob],
        is_in_doubt: bool,
        time: float,
        is_durable: bool,
    ) -> None:
        if (are_hidden := self._are_jobs_hidden()) not in (None, self.were_jobs_hidden):
            directory.mark(self.path / directory.HIDDEN_JOBS, bool(are_hidden))
            self.were_jobs_hidden = bool(are_hidden)
        self.records.flush(time)
        memos = self._memos.latest.copy()
        if is_in_doubt or self._checkpoint.needs_rewriting:
            self._writers.clear()
            entries = self._entries({job.saved.record_id: job for job in whole})
            self._checkpoint.rewrite(entries, memos, time)
        elif unsaved or self._stopping.is_set() or (memos and is_durable):
            # They fit the runs' readings only where all runs are saved with them.
            memos = memos if is_durable else {}
            self._checkpoint.append(self._entries(unsaved), memos, time, is_durable)

    def _entries(self, jobs: Mapping[str, MeteredJob | None]) -> Iterator[tuple[str, Entry | None]]:
        for record_id, job in jobs.items():
            writer = self._writers.pop(record_id, None) or EntryWriter()
            yield record_id, job and writer.changes(job, self._clock.time())
            if job and not job.saved.is_final:
                self._writers[record_id] = writer


def _age(job: MeteredJob, now: float) -> float:
    """In periods of the young."""
    return (now - job.view.found_at) // _PERIOD_OF_THE_YOUNG


def _boot_id(node: Node) -> str | None:
    try:
        return read_text(node.proc / "sys/kernel/random/boot_id").strip()
    except OSError:
        return None
