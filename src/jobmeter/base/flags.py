"""Flags as data, the types of their values, and the parser that every command uses."""

import argparse
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NoReturn, TypeVar

T = TypeVar("T")

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = r"(\d+(?:\.\d+)?)(ms|s|m|h|d|w)"
_MOST_DAYS = 10_000
_MOST_DAYS_TO_WAIT = 24  # poll(2) takes milliseconds in an int


@dataclass(frozen=True, eq=False)
class Flag(Generic[T]):
    """A flag that a scheduler, collector or schema declares, and reads with `value`.

    With no `parse` it is a switch, which also has a `--no-` form.
    """

    name: str
    help: str
    default: T
    parse: Callable[[str], T] | None = None
    metavar: str | None = None
    choices: Sequence[str] | None = None

    @property
    def _attribute(self) -> str:
        return re.sub("[.-]", "_", self.name.removeprefix("--"))

    def add_to(self, add_argument: Callable[..., object], hidden: bool = False) -> None:
        kind: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if self.parse:
            kind = {"type": self.parse, "metavar": self.metavar, "choices": self.choices}
        shown = {True: "on", False: "off"}[bool(self.default)] if not self.parse else self.default
        text = self.help if shown is None else f"{self.help} (default: {shown})"
        add_argument(
            self.name,
            dest=self._attribute,
            default=argparse.SUPPRESS,
            help=argparse.SUPPRESS if hidden else text,
            **kind,
        )

    def is_given(self, flags: argparse.Namespace) -> bool:
        return hasattr(flags, self._attribute)

    def value(self, flags: argparse.Namespace) -> T:
        return getattr(flags, self._attribute, self.default)

    def set(self, flags: argparse.Namespace, value: T) -> None:
        setattr(flags, self._attribute, value)


def directory_flag(name: str, help: str) -> Flag[Path | None]:
    return Flag(name, help, None, directory, "DIR")


class Parser(argparse.ArgumentParser):
    """`--a.b-c` is stored as `a_b_c`, and a mistake is one line."""

    def _get_optional_kwargs(self, *args: str, **kwargs: object) -> dict[str, object]:
        settings = super()._get_optional_kwargs(*args, **kwargs)
        return {**settings, "dest": settings["dest"].replace(".", "_")}

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def duration(text: str, most_days: int = _MOST_DAYS) -> float:
    """Seconds, from Prometheus's spelling: `100ms`, `1h30m` or `0`."""
    if text != "0" and not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 100ms, 30s or 2m")
    seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_DURATION_PART, text))
    if seconds > most_days * _SECONDS["d"]:
        raise argparse.ArgumentTypeError(f"the duration must be at most {most_days}d")
    return seconds


def positive_duration(text: str, most_days: int = _MOST_DAYS) -> float:
    if not (seconds := duration(text, most_days)):
        raise argparse.ArgumentTypeError("the duration must be above zero")
    return seconds


def timeout(text: str) -> float:
    return positive_duration(text, _MOST_DAYS_TO_WAIT)


def address(text: str) -> tuple[str, int]:
    """Host and port, from `:9307`, `127.0.0.1:9307` or `[::1]:9307`."""
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not an address such as :9307 or HOST:9307")
    return host.strip("[]"), int(port)


def directory(text: str) -> Path:
    """A flag's type. `--flag=$UNSET` must not mean the working directory."""
    if not text:
        raise ValueError("empty")
    return Path(text)
