"""Calls that can hang for good, such as on a dead NFS server or in NSS, made with a deadline."""

import threading
from collections.abc import Callable, Hashable
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_STUCK = 64


class _Runner:
    def __init__(self) -> None:
        self.calls: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self.results: SimpleQueue[tuple[Any, Exception | None]] = SimpleQueue()
        threading.Thread(target=self._run, name="errand", daemon=True).start()

    def _run(self) -> None:
        while call := self.calls.get():
            try:
                self.results.put((call(), None))
            except Exception as error:
                self.results.put((None, error))


class DeadlineRunner:
    """For use from one thread. A call that hangs keeps a thread, and blocks only its own topic."""

    def __init__(self) -> None:
        self._idle: _Runner | None = None
        self._stuck: dict[Hashable, _Runner] = {}

    def run(self, topic: Hashable, call: Callable[[], T], timeout: float) -> T:
        """Raises `TimeoutError`, at once while an earlier call on the topic has not returned."""
        for returned in [key for key, runner in self._stuck.items() if not runner.results.empty()]:
            self._stuck.pop(returned).calls.put(None)
        if topic in self._stuck or len(self._stuck) >= _MOST_STUCK:
            raise TimeoutError("an earlier call has not returned")
        runner, self._idle = self._idle or _Runner(), None
        runner.calls.put(call)
        try:
            result, error = runner.results.get(timeout=timeout)
        except Empty:
            self._stuck[topic] = runner
            raise TimeoutError(f"no answer within {timeout:g} s") from None
        self._idle = runner
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def close(self) -> None:
        for runner in filter(None, (self._idle, *self._stuck.values())):
            runner.calls.put(None)
