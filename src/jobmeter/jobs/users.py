"""Looks up user names and uids, and caches them. NSS can take minutes to answer, or to fail."""

import math
import os
import pwd
from dataclasses import replace
from functools import partial

from jobmeter.base.clock import Clock
from jobmeter.base.deadline import DeadlineRunner
from jobmeter.base.files import read_text, whole_number
from jobmeter.model.facts import Facts
from jobmeter.model.node import Node

_KEEP_ANSWER = 3600
_KEEP_FAILURE = 300
_ASK_AGAIN = 1
_MOST_KEPT = 16384


class Users:
    def __init__(self, node: Node, calls: DeadlineRunner, timeout: float, clock: Clock) -> None:
        self._clock = clock
        self._node = node
        self._calls = calls
        self._timeout = timeout
        self._known: dict[int | str, tuple[tuple[int, str] | None, float]] = {}

    def complete(self, facts: Facts) -> tuple[Facts, float]:
        """Add the name to a uid, or the uid to a name. Also says in how long to try again."""
        user = facts.user if facts.uid is None else facts.uid
        if user is None or (facts.user and facts.uid is not None):
            return facts, math.inf
        entry, expiry = self._known.get(user, (None, -math.inf))
        if self._clock.monotonic() >= expiry:
            try:
                self._calls.run("nss", partial(self._look_up, user), self._timeout)
            except TimeoutError as error:
                self._node.health.error("nss", f"user {user}", error)
                if not entry:
                    return facts, _ASK_AGAIN
            else:
                entry, _ = self._known[user]
        if not entry:
            return facts, _KEEP_FAILURE
        return replace(facts, uid=entry[0], user=facts.user or entry[1]), math.inf

    def _look_up(self, user: int | str) -> None:
        """Keeps the answer itself, since its caller may have stopped waiting."""
        entry = None if self._node.is_this_machine else self._from_rootfs(user)
        if not entry:
            try:
                found = pwd.getpwuid(user) if isinstance(user, int) else pwd.getpwnam(user)
                entry = found.pw_uid, found.pw_name
            except (KeyError, ValueError, OverflowError):
                pass
        if len(self._known) >= _MOST_KEPT:
            self._known.clear()
        self._known[user] = (
            entry,
            self._clock.monotonic() + (_KEEP_ANSWER if entry else _KEEP_FAILURE),
        )

    def _from_rootfs(self, user: int | str) -> tuple[int, str] | None:
        file = self._node.path("/etc/passwd")
        try:
            lines = read_text(file).splitlines() if os.path.exists(file) else []
        except OSError as error:
            self._node.health.error("nss", file, error.strerror)
            return None
        for name, _, number, *_ in (f"{line}::".split(":") for line in lines):
            if (uid := whole_number(number)) is not None and user in (uid, name):
                return uid, name
        return None
