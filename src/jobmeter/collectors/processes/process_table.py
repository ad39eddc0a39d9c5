"""Every process on the node, read when it appears and seldom after that."""

import errno
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jobmeter.collectors.processes.reader import TICKS_PER_SECOND, ProcReader

Identity = tuple[int, int]  # a pid, and its process's start


class Seen(NamedTuple):
    """A process, as it was at its last look. These sort by age, which puts parents first."""

    start: int
    pid: int
    parent: int
    session: int
    uid: int
    groups: bytes
    looks: int

    @property
    def identity(self) -> Identity:
        return self.pid, self.start


class ProcessTable:
    def __init__(self, reader: ProcReader) -> None:
        self._reader = reader
        self._inodes: dict[int, int] = {}
        self._look_again_at: dict[int, float] = {}
        self.by_pid: dict[int, Seen] = {}

    def update(self, doubted: Iterable[int] = ()) -> list[Seen]:
        """Returns those that it looked at: the new, the doubted, and those whose turn has come.

        A scheduler's child takes on the job's session, user and group a while after its fork. So
        a process gets another look whenever its age has doubled, until it is settled.
        """
        listing = self._reader.listing()
        now = time.clock_gettime(time.CLOCK_BOOTTIME)
        known, self._inodes = self._inodes, listing
        changed = {pid for pid, _ in listing.items() ^ known.items()}
        pids = {pid for pid in changed if pid in listing}
        for pid in changed - pids:
            self._drop(pid)
        pids.update(pid for pid, due in self._look_again_at.items() if due <= now)
        pids.update(pid for pid in doubted if pid in listing)

        looked_at = list(self._look(sorted(pids)))
        for seen in looked_at:
            self.by_pid[seen.pid] = seen
            self._look_again_at[seen.pid] = now + max(0, now - seen.start / TICKS_PER_SECOND)
            pids.remove(seen.pid)
        for pid in pids:
            self._drop(pid)
        return looked_at

    def settle(self, pid: int) -> None:
        self._look_again_at.pop(pid, None)

    def forget(self, identity: Identity) -> None:
        """The process has gone, so whatever has its pid is new."""
        pid = identity[0]
        if (seen := self.by_pid.get(pid)) and seen.identity == identity:
            self._drop(pid)
            self._inodes.pop(pid, None)

    def _drop(self, pid: int) -> None:
        self.by_pid.pop(pid, None)
        self._look_again_at.pop(pid, None)

    def _look(self, pids: list[int]) -> Iterator[Seen]:
        by_user: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
        for pid, found in zip(pids, self._reader.credentials(pids) if pids else (), strict=True):
            if isinstance(found, int):
                self._note_failure(pid, found)
            else:
                by_user[found[0]][pid] = found[1]
        for uid, groups in by_user.items():
            lineages = self._reader.lineages(uid, list(groups)) or [errno.ESRCH] * len(groups)
            for pid, lineage in zip(groups, lineages, strict=True):
                if isinstance(lineage, int):
                    self._note_failure(pid, lineage)
                    continue
                start, parent, session = lineage
                earlier = self.by_pid.get(pid)
                looks = earlier.looks + 1 if earlier and earlier.start == start else 1
                yield Seen(start, pid, parent, session, uid, groups[pid], looks)

    def _note_failure(self, pid: int, number: int) -> None:
        self._reader.note_failure(pid, number)
        if number not in (errno.EPERM, errno.EACCES, errno.EBADMSG):
            del self._inodes[pid]  # so that it is new again
