"""Reads of /proc. One that hangs holds up only the user whose process it is."""

import errno
import os
from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVar

from jobmeter._native import procfs
from jobmeter._native.procfs import Process
from jobmeter.base.deadline import DeadlineRunner
from jobmeter.base.files import read_text, whole_number
from jobmeter.model.node import Node

T = TypeVar("T")

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class ProcReader:
    """For use from one thread at a time. An errno stands for what could not be read."""

    def __init__(self, node: Node, calls: DeadlineRunner, descriptors: int) -> None:
        self._proc = str(node.proc)
        self._health = node.health
        self._calls = calls
        self._descriptors = descriptors

    def listing(self) -> dict[int, int]:
        return procfs.list_processes(self._proc)

    def credentials(self, pids: list[int]) -> list[tuple[int, bytes] | int]:
        return procfs.read_credentials(self._proc, pids)

    def lineages(self, uid: int, pids: list[int]) -> list[tuple[int, int, int] | int] | None:
        call = partial(procfs.read_lineages, self._proc, pids)
        return self.attempt(uid, f"processes of uid {uid}", call)

    def update(self, uid: int | None, processes: list[Process]) -> dict[Process, int] | None:
        call = partial(procfs.read_processes, self._proc, processes, self._descriptors)
        return self.attempt(uid, f"processes of uid {uid}", call)

    def cgroups(self, pid: int) -> str | None:
        try:
            return read_text(f"{self._proc}/{pid}/cgroup")
        except OSError:
            return None

    def boot_time(self) -> int | None:
        """A copy of a node may lack it."""
        try:
            _, _, rest = read_text(f"{self._proc}/stat").partition("\nbtime ")
        except FileNotFoundError:
            return None
        return whole_number(rest.partition("\n")[0])

    def note_failure(self, pid: int, number: int) -> None:
        if number != errno.ESRCH:
            cause = (
                "the content is not in the format that the kernel writes"
                if number == errno.EBADMSG
                else os.strerror(number)
            )
            self._health.error("processes", f"{self._proc}/{pid}", cause)

    def attempt(self, topic: Hashable, subject: str, call: Callable[[], T]) -> T | None:
        """None if the call failed or hangs, which is counted."""
        return self._calls.attempt("processes", topic, subject, call)
