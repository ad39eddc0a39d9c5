"""The routes that ask about many jobs at once."""

import dataclasses
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, and_, or_, select

from jobmeter.cluster.answers import queries
from jobmeter.cluster.answers.queries import Query, Refusal
from jobmeter.cluster.waiting_tasks import WaitingTasks
from jobmeter.history import listing, siblings, usage
from jobmeter.history.errors import HistoryUnavailable
from jobmeter.history.schema import RUNS
from jobmeter.history.selection import Selection
from jobmeter.history.store import History
from jobmeter.history.values import storable
from jobmeter.history.viewer import Viewer
from jobmeter.model import history_api as api

Answer = Callable[[Query, Viewer], dict[str, Any]]

# Each of these questions can keep a core busy for seconds. Collecting needs a connection too.
_MOST_AT_ONCE, _MOST_FOR_A_CALLER = 4, 2
_WAITING_SECONDS = 20
_TEXT_ORDERS = ("user", "account", "queue", "name", "state")


class Turns:
    """Bounds the questions in progress, so that no one caller takes every turn."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._callers: list[Viewer] = []

    @contextmanager
    def taken_by(self, caller: Viewer) -> Iterator[None]:
        def is_free() -> bool:
            busy = self._callers
            return len(busy) < _MOST_AT_ONCE and busy.count(caller) < _MOST_FOR_A_CALLER

        with self._changed:
            if not self._changed.wait_for(is_free, _WAITING_SECONDS):
                raise Refusal("the history is busy with other queries; try again", 503)
            self._callers.append(caller)
        try:
            yield
        finally:
            with self._changed:
                self._callers.remove(caller)
                self._changed.notify_all()


class ManyJobs:
    def __init__(self, history: History, waiting: WaitingTasks) -> None:
        self._history, self._waiting = history, waiting
        self._turns = Turns()

    def answers(self) -> dict[str, Answer]:
        return {
            api.JOBS_PATH: self._jobs,
            api.USAGE_PATH: self._usage,
            api.ARRAY_PATH: self._array,
            api.NAME_PATH: self._name,
        }

    @contextmanager
    def _reading(self, viewer: Viewer) -> Iterator[Connection]:
        with self._turns.taken_by(viewer):
            began = time.monotonic()
            try:
                with self._history.reading() as connection:
                    yield connection
            except HistoryUnavailable as error:
                if (seconds := time.monotonic() - began) < _WAITING_SECONDS:
                    raise
                advice = "a query for a shorter period or fewer jobs may finish in time"
                raise Refusal(
                    f"gave up after {seconds:.0f} s, and {advice}: {error}", 503
                ) from None

    def _selection(self, query: Query, viewer: Viewer) -> Selection:
        return queries.selection(query, viewer, self._history.cluster, time.time())

    def _jobs(self, query: Query, viewer: Viewer) -> dict[str, Any]:
        queries.check_keys(query, (*queries.SELECTING, "state", "sort", "limit", "after"))
        chosen = self._selection(query, viewer)
        # As with sacct, root has no jobs to speak of, and gets everyone's.
        if viewer.user and not query.keys() & {"all", "user", "account", "project"}:
            chosen = queries.own(chosen)
        order, descending = queries.order(query, listing.BY_END, api.JOB_ORDERS)
        after = queries.place(query, order in _TEXT_ORDERS)
        limit = queries.count(query, "limit", 10**9 - 1, least=1)
        is_costly = order != listing.BY_END and limit > listing.MOST_SORTED and not after
        with self._reading(viewer) as connection:
            if is_costly and listing.has_more_than(connection, chosen, listing.MOST_SORTED):
                raise Refusal(
                    f"more than {listing.MOST_SORTED:,} jobs can be sorted only by their end "
                    "time; choose fewer, or give a limit"
                )
            most = min(limit, listing.PAGE_ROWS)
            page = listing.page(connection, chosen, order, descending, after, most)
            following = page.next and json.dumps(page.next, ensure_ascii=False)
            return {**_scope(connection, chosen), "jobs": page.jobs, "next": following}

    def _usage(self, query: Query, viewer: Viewer) -> dict[str, Any]:
        queries.check_keys(query, (*queries.SELECTING, "state", "by", "sort", "limit", "offset"))
        chosen = self._selection(query, viewer)
        by = queries.choice(query.get("by", "user"), "by", api.USAGE_GROUPS)
        order = queries.order(query, "-allocated_cpu_hours", api.USAGE_ORDERS)
        first = queries.count(query, "offset", 0)
        limit = queries.count(query, "limit", 10**9 - 1, least=1)
        with self._reading(viewer) as connection:
            span = range(first, first + min(limit, usage.PAGE_ROWS))
            page = usage.page(connection, chosen, by, *order, span)
            if min(first + limit, page.group_count) > usage.MOST_GROUPS:
                raise Refusal(
                    f"there are {page.group_count:,} groups, and at most {usage.MOST_GROUPS:,} "
                    "can be listed; choose fewer, or give a limit"
                )
            return {**_scope(connection, chosen), **page._asdict()}

    def _array(self, query: Query, viewer: Viewer) -> dict[str, Any]:
        queries.check_keys(query, ("id", "cluster", "at"))
        typed, at = queries.required(query, "id"), queries.moment(query, "at")
        cluster, now = query.get("cluster") or self._history.cluster, time.time()
        # Every report asks this first, and one on a plain job must not wait for a turn.
        with self._history.reading() as connection:
            if not siblings.may_be_array(connection, typed, viewer, cluster):
                raise Refusal("no such array", 404)
        with self._reading(viewer) as connection:
            tasks = siblings.of_array(connection, typed, viewer, cluster, at)
            if tasks is None or not (told := siblings.describe(connection, tasks, now)):
                raise Refusal("no such array", 404)
        if cluster == self._history.cluster:
            told["waiting"] = self._waiting.of(told["array_id"], told["user"])
        return {"cluster": cluster, "time": now, **told}

    def _name(self, query: Query, viewer: Viewer) -> dict[str, Any]:
        queries.check_keys(query, ("name", "user", "cluster", "since", "until"))
        names = [queries.required(query, "name")]
        chosen = dataclasses.replace(self._selection(query, viewer), names=names)
        if len(chosen.users) > 1:
            raise Refusal("user must be one user, since each has scripts of their own")
        chosen = chosen if chosen.users else queries.own(chosen)
        runs = and_(chosen.owners(), or_(chosen.ended_between(0), chosen.without_end()))
        with self._reading(viewer) as connection:
            if not (told := siblings.describe(connection, runs, chosen.now)):
                raise Refusal("no such jobs", 404)
        return {"cluster": chosen.cluster, "time": chosen.now, **told}


def _scope(connection: Connection, chosen: Selection) -> dict[str, Any]:
    """Whose jobs an answer has, and which of the users that were named never had one."""

    def has_jobs(user: str) -> bool:
        ever = select(RUNS.c.id).where(RUNS.c.user_name == storable(user)).limit(1)
        return connection.scalar(ever.order_by(RUNS.c.end_time)) is not None

    is_staff = chosen.viewer.sees_all
    return {
        "cluster": chosen.cluster,
        "time": chosen.now,
        "own_only": not is_staff,
        "users_without_jobs": [user for user in chosen.users if is_staff and not has_jobs(user)],
    }
