"""Reads a route's query, and refuses what is wrong with it or is not the caller's to ask."""

import dataclasses
import json
import math
from collections.abc import Collection, Mapping, Sequence

from jobmeter.history.listing import Place
from jobmeter.history.selection import Selection
from jobmeter.history.values import LARGEST, storable
from jobmeter.history.viewer import Viewer
from jobmeter.model.verdict import STATES

Query = Mapping[str, str]

SELECTING = ("cluster", "since", "until", "all", "user", "account", "project", "queue", "name")
_MOST_IN_A_LIST = 100
_LAST_TIME = 1e12
_ROOT = Viewer(user="root", uid=0)


class Refusal(Exception):
    def __init__(self, text: str, status: int = 400) -> None:
        super().__init__(text)
        self.status = status


def check_keys(query: Query, known: Sequence[str]) -> None:
    if unknown := sorted(query.keys() - set(known)):
        raise Refusal(f"{unknown[0]!r} is none of {', '.join(known[:-1])} and {known[-1]}")


def required(query: Query, key: str) -> str:
    if not query.get(key, "").strip():
        raise Refusal(f"{key} is missing")
    return query[key]


def moment(query: Query, key: str) -> float | None:
    if key not in query:
        return None
    try:
        if math.isfinite(seconds := float(query[key])):
            return min(max(seconds, -1.0), _LAST_TIME)
    except ValueError:
        pass
    raise Refusal(f"{key} must be seconds since 1970")


def count(query: Query, key: str, default: int, least: int = 0) -> int:
    text = query.get(key, str(default))
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and int(text) >= least):
        raise Refusal(f"{key} must be a whole number from {least} to 999999999")
    return int(text)


def choice(text: str, key: str, choices: Collection[str]) -> str:
    if text not in choices:
        raise Refusal(f"{key} must be one of {', '.join(choices)}")
    return text


def order(query: Query, default: str, choices: Collection[str]) -> tuple[str, bool]:
    """The key, and whether the greatest comes first."""
    text = query.get("sort", default)
    return choice(text.removeprefix("-"), "sort", choices), text.startswith("-")


def place(query: Query, is_text: bool) -> Place | None:
    if "after" not in query:
        return None
    try:
        value, row = json.loads(query["after"])
        if type(row) is int and 0 <= row <= LARGEST:
            if value is None or (is_text and isinstance(value, str)):
                return value and storable(value), row
            if not is_text and isinstance(value, int | float) and math.isfinite(value):
                return float(value), row
    except (ValueError, TypeError, OverflowError, RecursionError):
        pass
    raise Refusal("after must be the value of `next` from the previous page")


def selection(query: Query, viewer: Viewer, cluster: str, now: float) -> Selection:
    """Of all that the caller may see."""
    users = _list(query, "user")
    # The same answer whether or not the other has jobs, or exists.
    if not viewer.sees_all and ("all" in query or set(users) - {viewer.user}):
        raise Refusal("you may see only your own jobs; root and the staff may see others'", 403)
    since, until = moment(query, "since") or 0, moment(query, "until")
    if until is not None and until <= since:
        raise Refusal("the period ends before it begins")
    names = _list(query, "name")
    return Selection(
        viewer=viewer,
        cluster=query.get("cluster") or cluster,
        now=now,
        since=since,
        until=math.inf if until is None else until,
        users=users,
        accounts=_list(query, "account"),
        projects=_list(query, "project"),
        queues=_list(query, "queue"),
        names=names and [query["name"], *names],  # a name may have a comma in it
        states=[choice(state, "state", STATES) for state in _list(query, "state")],
    )


def own(chosen: Selection) -> Selection:
    """The caller's jobs alone, whatever more they may see."""
    viewer = chosen.viewer
    alone = Viewer(user=viewer.user, uid=viewer.uid) if viewer.user or viewer.uid else _ROOT
    return dataclasses.replace(chosen, viewer=alone)


def _list(query: Query, key: str) -> list[str]:
    if key not in query:
        return []
    if not (items := [item.strip() for item in query[key].split(",") if item.strip()]):
        items = [required(query, key)]
    if len(items) > _MOST_IN_A_LIST:
        raise Refusal(f"{key} takes at most {_MOST_IN_A_LIST} values")
    return items
