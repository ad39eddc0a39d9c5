"""Finds the directories that some scheduler claims, in every hierarchy, and watches for more."""

import os
import stat
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from jobmeter._native import sampler
from jobmeter.base.health import Health
from jobmeter.cgroup.hierarchies import Hierarchy
from jobmeter.cgroup.inotify import Inotify

# A cgroup's inode in each hierarchy that has it, by the hierarchy's position.
Inodes = dict[int, int]

_Test = Callable[[str], bool]

_DEEPEST = 8


class Discovery:
    """Paths are relative to a hierarchy's root.

    `leads_on` names directories to enter whoever owns them. Others are entered only if they are
    root's and not wanted themselves: in a tree delegated to a user, any name can be made.
    `pinned` gives, for a name, a different path in each hierarchy.
    """

    def __init__(
        self,
        hierarchies: Sequence[Hierarchy],
        is_wanted: _Test,
        leads_on: _Test,
        inotify: Inotify,
        health: Health,
        pinned: Mapping[str, Mapping[int, str]],
    ) -> None:
        self._hierarchies = hierarchies
        self._is_wanted = is_wanted
        self._leads_on = leads_on
        self._inotify = inotify
        self._health = health
        self._pinned = pinned
        self._owners = [0] * len(hierarchies)
        self._touched: set[str] = set()
        self._failed = False
        self.removed_parents: set[str] = set()

    def directory(self, path: str, source: int) -> str:
        if path in self._pinned:
            path = self._pinned[path][source]
        return f"{self._hierarchies[source].path}/{path}".rstrip("/")

    def is_root(self, path: str, source: int) -> bool:
        return self.directory(path, source) == self._hierarchies[source].path

    def scan(self) -> dict[str, Inodes] | None:
        """Every wanted cgroup, or None if a lack of resources may have hidden some."""
        self._failed = False
        found: dict[str, Inodes] = {}
        # Every hierarchy of v1 holds much the same names.
        is_wanted, leads_on = cache(self._is_wanted), cache(self._leads_on)
        for source, hierarchy in enumerate(self._hierarchies):
            try:
                self._owners[source] = os.stat(hierarchy.path).st_uid
            except OSError as error:
                self._on_error(error)
                continue
            self._watch(source, "")
            for path, inode in self._walk(source, "", is_wanted, leads_on).items():
                found.setdefault(path, {})[source] = inode
        found.update({name: self.locate(name) for name in self._pinned})
        return None if self._failed else found

    def take_touched(self) -> set[str]:
        """The wanted paths that inotify has named since the last call."""
        touched, self._touched = self._touched, set()
        return touched

    def locate(self, path: str) -> Inodes:
        inodes = {}
        for source in self._pinned.get(path, range(len(self._hierarchies))):
            try:
                status = os.lstat(self.directory(path, source))
            except OSError:
                continue
            if stat.S_ISDIR(status.st_mode):
                inodes[source] = status.st_ino
        return inodes

    def _walk(self, source: int, start: str, is_wanted: _Test, leads_on: _Test) -> dict[str, int]:
        enter = partial(self._enter, source)
        root = self._hierarchies[source].path
        return sampler.walk(root, start, is_wanted, leads_on, enter, self._on_error)

    def _enter(self, source: int, path: str, owner: int) -> bool:
        trusted = owner in (0, self._owners[source]) and path.count("/") < _DEEPEST
        if not (trusted or self._leads_on(path)):
            return False
        self._watch(source, path)
        return True

    def _watch(self, source: int, path: str) -> None:
        listener = partial(self._on_event, source, path)
        self._inotify.watch(self.directory(path, source), self, listener)

    def _on_event(self, source: int, parent: str, name: str, is_directory: bool) -> None:
        if not (name and is_directory):
            return
        path = f"{parent}/{name}" if parent else name
        wanted = self._is_wanted(path)
        if wanted:
            self._touched.add(path)
            if not self._leads_on(path):
                return
        try:
            owner = os.lstat(self.directory(path, source)).st_uid
        except OSError:
            # v1 lets a directory be renamed with jobs still below it.
            self.removed_parents.add(path)
            return
        if self._enter(source, path, owner):
            self._touched.update(self._walk(source, path, self._is_wanted, self._leads_on))

    def _on_error(self, error: OSError) -> None:
        self._failed |= not isinstance(error, (PermissionError, FileNotFoundError))
        self._health.error("cgroup", error.filename, error.strerror)
