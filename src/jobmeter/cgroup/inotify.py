"""Tells listeners of changes in directories, through inotify."""

import errno
import threading
from collections.abc import Callable, Hashable
from pathlib import Path

from inotify_simple import INotify, flags

from jobmeter.base.health import Health

_ENTRIES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
_ITSELF = flags.DELETE_SELF | flags.MOVE_SELF | flags.UNMOUNT

# Told the entry's name and whether it is a directory. The name is empty if the watched one went.
Listener = Callable[[str, bool], None]


class Inotify:
    """Where inotify is not to be had, watching does nothing and `complete` is false."""

    def __init__(self, health: Health, enabled: bool) -> None:
        self._health = health
        self._listeners: dict[int, dict[Hashable, Listener]] = {}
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
        self, directory: str | Path, owner: Hashable, listener: Listener, writes: bool = False
    ) -> None:
        """Each owner has one listener for a directory. A missing directory is no failure."""
        if not self._inotify:
            return
        mask = _ENTRIES | _ITSELF | flags.ONLYDIR | flags.MASK_ADD
        try:
            watch = self._inotify.add_watch(directory, mask | (flags.CLOSE_WRITE if writes else 0))
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return
        except OSError as error:
            self._fail("inotify watch", error)
        else:
            with self._lock:
                self._listeners.setdefault(watch, {})[owner] = listener

    def deliver(self) -> bool:
        """Call the listeners. False if the kernel has dropped events."""
        lost = False
        for event in self._inotify.read(timeout=0) if self._inotify else ():
            if event.mask & flags.Q_OVERFLOW:
                self._health.error("inotify", "inotify", "its queue overflowed; rescanning")
                lost = True
            elif event.mask & flags.IGNORED:
                with self._lock:
                    self._listeners.pop(event.wd, None)
            else:
                with self._lock:
                    listeners = list(self._listeners.get(event.wd, {}).values())
                for listener in listeners:
                    listener(event.name, bool(event.mask & flags.ISDIR))
        return not lost

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()

    def _fail(self, subject: str, error: OSError) -> None:
        self.complete = False
        limit = {errno.ENOSPC: "max_user_watches", errno.EMFILE: "max_user_instances"}
        advice = f"; raise fs.inotify.{limit[error.errno]}" if error.errno in limit else ""
        self._health.error("inotify", subject, f"{error.strerror}{advice}")
