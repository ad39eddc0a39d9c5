"""Tells listeners of changes in directories and files, through inotify."""

import errno
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path

from inotify_simple import INotify, flags

from jobmeter.base.health import Health

_ITSELF = flags.DELETE_SELF | flags.MOVE_SELF | flags.UNMOUNT
ENTRIES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.ONLYDIR
WRITES = flags.CLOSE_WRITE
CHANGES = flags.MODIFY  # which the kernel tells of a cgroup's files of events

# Told the entry's name and whether it is a directory. The name is empty for the watched one itself.
Listener = Callable[[str, bool], None]


class Inotify:
    """Where inotify is not to be had, watching does nothing and `complete` is false.

    Before Linux 7.1 the watch of a removed cgroup stays for ever, so its owner must `forget` it.
    """

    def __init__(self, health: Health, enabled: bool) -> None:
        self._health = health
        self._listeners: dict[int, dict[Hashable, Listener]] = {}
        self._watches: dict[Hashable, int] = {}
        # A spool's watches are added under a deadline, and so from other threads.
        self._lock = threading.Lock()
        self._inotify: INotify | None = None
        self._enabled = enabled
        self.complete = False
        self.renew()

    def renew(self) -> None:
        """Try again to get an inotify instance. Called before every watch is made again."""
        if self._enabled and not self._inotify:
            try:
                self._inotify = INotify()
            except OSError as error:
                self._fail("inotify", error)
        self.complete = self._inotify is not None

    def descriptors(self) -> list[int]:
        return [self._inotify.fileno()] if self._inotify else []

    def watch(
        self, path: str | Path, owner: Hashable, listener: Listener, events: int = ENTRIES
    ) -> None:
        """In place of the owner's earlier watch. A missing path is no failure."""
        if not self._inotify:
            return
        try:
            watch = self._inotify.add_watch(path, events | _ITSELF | flags.MASK_ADD)
        except OSError as error:
            self.forget(owner)
            if not isinstance(error, (FileNotFoundError, NotADirectoryError, PermissionError)):
                self._fail("inotify watch", error)
            return
        with self._lock:
            if self._watches.get(owner) != watch:
                self._release(owner)
            self._watches[owner] = watch
            self._listeners.setdefault(watch, {})[owner] = listener

    def forget(self, owner: Hashable) -> None:
        with self._lock:
            self._release(owner)

    def deliver(self) -> bool:
        """Call the listeners. False if the kernel has dropped events."""
        lost = False
        for event in self._inotify.read(timeout=0) if self._inotify else ():
            if event.mask & flags.Q_OVERFLOW:
                self._health.error(
                    "inotify",
                    "inotify",
                    "the event queue overflowed, so events were lost; rescanning",
                )
                lost = True
            elif event.mask & flags.IGNORED:
                with self._lock:
                    for owner in self._listeners.pop(event.wd, ()):
                        del self._watches[owner]
            else:
                with self._lock:
                    listeners = list(self._listeners.get(event.wd, {}).values())
                for listener in listeners:
                    listener(event.name, bool(event.mask & flags.ISDIR))
        return not lost

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()

    def _release(self, owner: Hashable) -> None:
        if (watch := self._watches.pop(owner, None)) is None:
            return
        del self._listeners[watch][owner]
        if self._inotify and not self._listeners[watch]:
            del self._listeners[watch]
            with suppress(OSError):  # the kernel has dropped it already
                self._inotify.rm_watch(watch)

    def _fail(self, subject: str, error: OSError) -> None:
        self.complete = False
        limit = {errno.ENOSPC: "max_user_watches", errno.EMFILE: "max_user_instances"}
        advice = f"; raise fs.inotify.{limit[error.errno]}" if error.errno in limit else ""
        self._health.error("inotify", subject, f"{error.strerror}{advice}")
