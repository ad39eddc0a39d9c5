"""Cgroups that `--cgroup.watch` names, taken as jobs."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from jobmeter.model.facts import UNKNOWN, Facts
from jobmeter.schedulers.node_side import NodeSide, Sighting

_USER_SLICE = re.compile(r"[^/]+/user-([0-9]{1,10})\.slice(?:/|$)")


class Watched(NodeSide):
    name = "cgroup"

    def __init__(self, globs: Sequence[str], pinned: Sequence[str] = ()) -> None:
        self._globs = [glob.strip("/").split("/") for glob in globs]
        self._pinned = pinned

    def claims(self, path: str) -> bool:
        names = path.split("/")
        return path in self._pinned or any(
            len(glob) == len(names) and all(map(fnmatchcase, names, glob)) for glob in self._globs
        )

    def leads_on(self, path: str) -> bool:
        names = path.split("/")
        return any(
            len(glob) > len(names) and all(map(fnmatchcase, names, glob)) for glob in self._globs
        )

    def identify(self, sighting: Sighting) -> str:
        return sighting.path

    def inspect(
        self, sighting: Sighting, files: Sequence[Path], known: Facts
    ) -> tuple[Facts, bool]:
        match = _USER_SLICE.match(sighting.path)
        return Facts(uid=int(match[1])) if match else UNKNOWN, True
