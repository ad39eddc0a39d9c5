"""What `history` and `usage` share: the flags that choose jobs, and how they ask and print."""

import argparse
import io
import pwd
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from jobmeter.base.errors import UserError
from jobmeter.base.flags import timeout
from jobmeter.base.text import printable
from jobmeter.cli import dates, sources
from jobmeter.model.energy import JOULES_IN_A_KWH
from jobmeter.model.verdict import LIVE_STATES, STATES
from jobmeter.views import client_settings
from jobmeter.views.client import Unreachable
from jobmeter.views.history_client import NotAllowed
from jobmeter.views.report import job as report

if TYPE_CHECKING:
    from jobmeter.views.fitted_table import Column, Row

_WEEK = 7 * 86400
_LISTS = ("user", "account", "project", "queue", "name", "state")
_STATE_WORDS = {
    "running": "r",
    "suspended": "s",
    "completed": "cd complete done success",
    "failed": "f fail",
    "cancelled": "ca canceled deleted",
    "timeout": "to timedout outoftime dl deadline",
    "out_of_memory": "oom",
    "node_fail": "nf nodefailure bf bootfail",
    "preempted": "pr",
    "requeued": "rq",
}
_UNLIMITED = 10**6


def _states(text: str) -> str:
    known = {state.replace("_", ""): [state] for state in STATES}
    known |= {word: [state] for state, words in _STATE_WORDS.items() for word in words.split()}
    known["finished"] = [state for state in STATES if state not in LIVE_STATES]
    states = []
    for typed in _listed(text).split(","):
        word = re.sub(r"[-_\s]", "", typed.lower())
        if word in ("pending", "pd", "waiting", "queued", "q", "qw", "held"):
            raise argparse.ArgumentTypeError(
                "the history has no pending jobs: a job appears there once it starts or ends"
            )
        if word and word not in known:
            words = ", ".join(report.STATES.get(state, state) for state in STATES)
            raise argparse.ArgumentTypeError(f"{typed!r} is not one of {words}")
        states += known.get(word, [])
    return ",".join(states)


def _listed(text: str) -> str:
    """`--user=$UNSET` must not mean everyone."""
    if not text.replace(",", "").strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text


def users(text: str) -> str:
    def name(typed: str) -> str:
        try:
            is_uid = typed.isascii() and typed.isdecimal() and not _exists(typed)
            return pwd.getpwuid(int(typed)).pw_name if is_uid else typed
        except (KeyError, ValueError, OverflowError):
            return typed

    return ",".join(name(each.strip()) for each in _listed(text).split(","))


def _exists(user: str) -> bool:
    try:
        return bool(pwd.getpwnam(user))
    except (KeyError, ValueError):
        return False


def _limit(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,7}", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of rows such as 10")
    return int(text)


def sorting(orders: Mapping[str, str]) -> Callable[[str], str]:
    """A flag's type. `orders` has the routes' keys by their short names, with `-` to descend."""
    known = {order.lstrip("-"): order for order in orders.values()} | dict(orders)

    def parse(text: str) -> str:
        word = text.strip().lower()
        if not (order := known.get(word.lstrip("+-").replace("-", "_"))):
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(orders)}")
        return {"+": order.lstrip("-"), "-": f"-{order.lstrip('-')}"}.get(word[0], order)

    return parse


def add_flags(parser: argparse.ArgumentParser, orders: Mapping[str, str]) -> Callable[..., Any]:
    """Returns the way to add one more form of output."""
    add = parser.add_argument
    whose = parser.add_mutually_exclusive_group().add_argument
    whose("--all", action="store_true", help="everyone's jobs, for root and the staff")
    whose("--user", type=users, action="append", metavar="USER,...", help="these users' jobs")
    for flag in ("account", "project", "queue", "name"):
        names = [f"--{flag}", *["--partition"] * (flag == "queue")]
        text = f"only jobs with one of these {flag}s"
        add(*names, type=_listed, action="append", metavar=f"{flag.upper()},...", help=text)
    text = "only runs in one of these states, such as failed, timeout or oom"
    add("--state", type=_states, action="append", metavar="STATE,...", help=text)
    text = f"the period's start, in local time, such as {dates.EXAMPLES} (default: a week earlier)"
    add("--since", type=dates.parse, metavar="TIME", help=text)
    text = "the period's end; a day, such as 2026-03-31, is included whole (default: now)"
    add("--until", type=dates.parse, metavar="TIME", help=text)
    text = f"{', '.join(orders)}; with + in front it ascends, and with - it descends"
    add("--sort", type=sorting(orders), metavar="KEY", help=text)
    add("--limit", type=_limit, metavar="N", help="print only so many rows")
    add("--cluster", metavar="NAME", help="another cluster that shares the history's database")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print JSON")
    form("--csv", action="store_true", help="print CSV")
    sources.add_flags(parser, history_only=True)
    text = "how long to wait for each query (default: 60s)"
    add("--timeout", type=timeout, default="60s", metavar="TIME", help=text)
    return form


@contextmanager
def explained(flags: argparse.Namespace, asked_for: str | None) -> Iterator[None]:
    """Says that a user does not exist only where `id` would say so too."""
    try:
        yield
    except NotAllowed:
        check_users((asked_for or "").split(","))
        raise
    except Unreachable as failure:
        raise sources.advice_on(failure, flags) from failure


def check_users(names: Iterable[str]) -> None:
    if unknown := [name for name in names if name and not _exists(name)]:
        raise UserError(printable(f"there is no user {unknown[0]}"))


class Question:
    def __init__(self, flags: argparse.Namespace, path: str) -> None:
        self._flags, self._path = flags, path
        now = time.time()
        self.until: float | None = flags.until and flags.until.last
        self.since = flags.since.first if flags.since else min(self.until or now, now) - _WEEK
        if self.until is not None and self.until <= self.since:
            raise UserError(f"--until is not after --since, which is {_minute(self.since)}")
        if self.since > now:
            raise UserError(f"--since is in the future: {_minute(self.since)}")
        self._history = sources.history(flags)
        self._carbon = client_settings.read(flags.client_config_file).report.carbon
        self._lists = {key: ",".join(given) for key in _LISTS if (given := getattr(flags, key))}

    def ask(self, **more: object) -> Mapping[str, Any]:
        flags = self._flags
        query: dict[str, Any] = {"since": self.since, "until": self.until, "cluster": flags.cluster}
        query |= {"all": "" if flags.all else None, **self._lists, **more}
        with explained(flags, query.get("user")):
            known = {key: value for key, value in query.items() if value is not None}
            status, answer = self._history.get(self._path, known)
        check_users(answer.get("users_without_jobs", ()))
        if status != 200 or "own_only" not in answer:
            raise UserError(f"{self._history.url} did not answer as a jobmeter history does")
        return answer  # type: ignore[no-any-return]

    def with_energy(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """A job or a group, with its kWh, and its carbon if the site has given the factors."""
        if (joules := row.get("energy_joules")) is None:
            return dict(row)
        carbon = {"carbon_grams": self._carbon.grams(joules)} if self._carbon else {}
        return {**row, "energy_kwh": joules / JOULES_IN_A_KWH, **carbon}

    def scope(self, answer: Mapping[str, Any]) -> str:
        """What was asked for, to follow `jobs`."""
        parts = ["of yours"] if answer["own_only"] and "user" not in self._lists else []
        chosen = [f"{key} {text}" for key, text in self._lists.items()]
        parts += [f"with {' and '.join(chosen)}"] * bool(chosen)
        until = _minute(min(self.until or answer["time"], answer["time"]))
        parts.append(f"on {answer['cluster']} from {_minute(self.since)} to {until}")
        return printable(" ".join(parts))


def _minute(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def output(encoding: str | None = None) -> TextIO:
    """A table is in the terminal's encoding, and a file in UTF-8."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding, errors="replace")
    return sys.stdout


def terminal_width() -> int:
    """A pipe or a file gets all of a table."""
    return shutil.get_terminal_size((_UNLIMITED, 0)).columns


def print_table(columns: Sequence["Column"], rows: Iterable["Row"]) -> None:
    from jobmeter.views import fitted_table  # a report has no need of its tables of widths

    output().writelines(f"{line}\n" for line in fitted_table.lines(columns, rows, terminal_width()))


def tell(text: str) -> None:
    sys.stdout.flush()
    print(text, file=sys.stderr)
