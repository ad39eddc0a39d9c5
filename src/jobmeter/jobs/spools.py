"""Which entries of a scheduler's spools belong to which job, kept current by notices."""

import os
from collections.abc import Collection
from functools import partial
from pathlib import Path

from jobmeter.base.health import Health
from jobmeter.cgroup.inotify import Inotify
from jobmeter.schedulers.node_side import NodeSide, Record

# What tells that an entry has changed, or None until it has been looked at.
_Stamp = int | None
Listing = dict[str, dict[str, _Stamp]]


def _stamp(status: os.stat_result) -> int:
    return hash((status.st_ino, status.st_ctime_ns, status.st_size))


class Spools:
    """`list_all` and `read` touch the disk and can hang. They change nothing that others use."""

    def __init__(self, scheduler: NodeSide, notices: Inotify, health: Health) -> None:
        self._scheduler = scheduler
        self._notices = notices
        self._health = health
        self._entries: Listing = {}
        self._touched: set[str] = set()
        self._was_readable: set[Path] = set()
        self._with_job_directories: set[Path] = set()
        self._problems: bool | None = None
        self.readable = False
        self.needs_listing = True

    @property
    def listed(self) -> Collection[str]:
        return self._entries.keys()

    @property
    def healthy(self) -> bool | None:
        """None where no spool is, or is expected."""
        return None if self._problems is None else not self._problems

    def files(self, jobid: str) -> list[Path]:
        return [Path(path) for path in sorted(self._entries.get(jobid, ()))]

    def take_touched(self) -> set[str]:
        touched, self._touched = self._touched, set()
        return touched

    def list_all(self) -> Listing:
        listing: Listing = {}
        readable, problems = False, None
        for spool in self._scheduler.spools():
            directory = spool.directory
            if spool.has_job_directories:
                self._with_job_directories.add(directory)
            self._watch(directory)
            try:
                self._list(directory, listing)
            except OSError as error:
                missing = isinstance(error, (FileNotFoundError, NotADirectoryError))
                if spool.expected or not missing or directory in self._was_readable:
                    self._health.error(self._scheduler.name, directory, error.strerror)
                    problems = True
            else:
                self._was_readable.add(directory)
                readable, problems = True, bool(problems)
        self.readable, self._problems = readable, problems
        return listing

    def adopt(self, listing: Listing) -> None:
        jobids = listing.keys() | self._entries.keys()
        self._touched.update(j for j in jobids if listing.get(j) != self._entries.get(j))
        self._entries = listing

    def read(self, jobid: str, files: list[Path]) -> tuple[Record | None, dict[str, _Stamp]]:
        """The record, and the stamps of those of `files` that exist."""
        stamps: dict[str, _Stamp] = {}
        for file in files:
            if self._with_job_directories and file.parent in self._with_job_directories:
                self._notices.watch(file, (self, jobid), lambda *_: self._touched.add(jobid))
            try:
                stamps[str(file)] = _stamp(os.lstat(file))
            except (FileNotFoundError, NotADirectoryError):
                continue
        present = [file for file in files if str(file) in stamps]
        return self._scheduler.record(jobid, present) if present else None, stamps

    def note_stamps(self, jobid: str, stamps: dict[str, _Stamp]) -> None:
        if stamps:
            self._entries[jobid] = stamps
        else:
            self._entries.pop(jobid, None)

    def _list(self, directory: Path, listing: Listing) -> None:
        with os.scandir(directory) as entries:
            for entry in entries:
                for jobid in self._scheduler.jobs_of(directory, entry.name):
                    try:
                        stamp = _stamp(entry.stat(follow_symlinks=False))
                    except FileNotFoundError:
                        continue
                    listing.setdefault(jobid, {})[entry.path] = stamp

    def _watch(self, directory: Path) -> None:
        # A spool that is not there yet is awaited in the nearest directory that is.
        while (awaited := self._first_missing(directory)) is not None:
            listener = partial(self._on_parent, awaited.name)
            self._notices.watch(awaited.parent, (self, awaited), listener)
            if not os.path.isdir(awaited):
                return
        self._notices.watch(directory, self, partial(self._on_entry, directory), writes=True)

    def _first_missing(self, directory: Path) -> Path | None:
        chain = reversed([directory, *directory.parents])
        return next((path for path in chain if not os.path.isdir(path)), None)

    def _on_parent(self, awaited: str, name: str, is_directory: bool) -> None:
        self.needs_listing |= name in (awaited, "")

    def _on_entry(self, directory: Path, name: str, is_directory: bool) -> None:
        if not name:
            self.needs_listing = True
            return
        for jobid in self._scheduler.jobs_of(directory, name):
            self._entries.setdefault(jobid, {})[os.path.join(directory, name)] = None
            self._touched.add(jobid)
