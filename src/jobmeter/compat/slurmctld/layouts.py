"""The CPUs and memory that each node keeps for the system, from `scontrol show node`."""

import re
import time
from dataclasses import dataclass

from jobmeter.base.commands import CommandError, Runner
from jobmeter.cluster.snapshot import Query

_LIFE_SECONDS = 600


@dataclass(frozen=True)
class Layout:
    """What a node's configuration says and `sinfo` does not."""

    effective_cpus: int
    reserved_megabytes: int


LayoutQuery = Query[dict[str, Layout]]


class LayoutReader:
    """Reads the layouts and keeps them for a while, since they change only with slurm.conf."""

    def __init__(self) -> None:
        self._layouts: dict[str, Layout] = {}
        self._expires = 0.0

    def read(self, runner: Runner) -> dict[str, Layout]:
        if time.monotonic() >= self._expires:
            reply = runner.text("scontrol", "-a", "-o", "--future", "show", "node")
            if not reply.endswith("\n"):
                raise CommandError("the reply of scontrol is cut short")
            self._layouts = _parse(reply)
            self._expires = time.monotonic() + _LIFE_SECONDS
        return self._layouts


def _parse(text: str) -> dict[str, Layout]:
    layouts: dict[str, Layout] = {}
    for line in text.split("\n"):
        # Free text, such as the reason, comes after the state.
        facts = line.partition(" State=")[0]
        if node := re.match(r"NodeName=(\S+) .*? CPU(?:Efctv|Tot)=([0-9]{1,20})\b", facts):
            reserved = re.search(r" MemSpecLimit=([0-9]{1,20})\b", facts)
            layouts.setdefault(node[1], Layout(int(node[2]), int(reserved[1]) if reserved else 0))
    return layouts
