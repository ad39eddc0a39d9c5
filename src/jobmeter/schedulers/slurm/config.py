"""slurm.conf, and the files beside it that share its syntax."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from jobmeter.base.files import read_text
from jobmeter.model.node import Node
from jobmeter.schedulers.slurm.flags import SPOOL

DEFAULT_SPOOL = "/var/spool/slurmd"
_PLACES = (
    "/run/slurm/conf/slurm.conf",  # a configless slurmd links it, and ignores any local file
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    f"{DEFAULT_SPOOL}/conf-cache/slurm.conf",
)
_COMMENT = re.compile(r"(?<!\\)#.*")
_INCLUDE = re.compile(r"\s*include\s+(\S+)\s*", re.IGNORECASE)
_SETTING = re.compile(r'(?<!\S)(\w+)\s*=\s*(?:"([^"]*)"|(\S*))')
_DEEPEST_INCLUDE = 8


def places(node: Node) -> list[Path]:
    """Where slurm.conf may be, the likeliest first."""
    paths = [node.path(place) for place in (os.environ.get("SLURM_CONF"), *_PLACES) if place]
    if spool := SPOOL.value(node.flags):
        paths.append(spool / "conf-cache/slurm.conf")
    return paths


def find(node: Node) -> Path | None:
    return next(filter(os.path.isfile, places(node)), None)


def read_lines(node: Node, file: Path) -> Iterator[dict[str, str]]:
    """The settings of each line, under lower-case keys. Raises `OSError` for `file` itself."""
    return _Reader(node).lines(file, depth=0)


class _Reader:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._cluster = "%c"
        # Once each: wildcards that match their own files would multiply at every level.
        self._files_read: set[Path] = set()

    def lines(self, file: Path, depth: int) -> Iterator[dict[str, str]]:
        self._files_read.add(file)
        text = "\n".join(_COMMENT.sub("", line).rstrip() for line in read_text(file).splitlines())
        for line in text.replace("\\\n", "").split("\n"):
            if include := _INCLUDE.fullmatch(line):
                name = include[1].replace("%c", self._cluster)
                path = self._node.path(name) if name.startswith("/") else file.parent / name
                yield from self._included(path, depth + 1)
            elif found := _SETTING.findall(line):
                settings = {key.lower(): quoted or bare for key, quoted, bare in found}
                self._cluster = settings.get("clustername", self._cluster)
                yield settings

    def _included(self, pattern: Path, depth: int) -> Iterator[dict[str, str]]:
        try:
            if depth > _DEEPEST_INCLUDE:
                raise ValueError("lies too deep among includes")
            # Newer releases take wildcards.
            for file in sorted(pattern.parent.glob(pattern.name)) or [pattern]:
                if file not in self._files_read:
                    yield from self.lines(file, depth)
        except (OSError, ValueError) as error:
            self._node.health.error("slurm", pattern, error)


class Config:
    """The node-wide settings of slurm.conf and cgroup.conf."""

    def __init__(self, node: Node, file: Path | None) -> None:
        self.file = file
        self._settings: dict[str, str] = {}
        for path in (file, file.with_name("cgroup.conf")) if file else ():
            try:
                for line in read_lines(node, path):
                    if not line.keys() & {"nodename", "partitionname"}:
                        self._settings.update(line)
            except FileNotFoundError:
                continue
            except OSError as error:
                node.health.error("slurm", path, error.strerror)

    def get(self, key: str) -> str:
        return self._settings.get(key.lower(), "")

    def lists(self, key: str, *words: str) -> bool:
        """Whether a comma-separated setting holds one of the words, in any letter case."""
        return not set(self.get(key).lower().split(",")).isdisjoint(map(str.lower, words))

    def enables(self, key: str) -> bool:
        return self.lists(key, "yes", "true", "up", "1")

    @cached_property
    def makes_cgroups(self) -> bool:
        """Tracking by cgroups is Slurm's default."""
        return not self.lists("CgroupPlugin", "disabled") and (
            not self.get("ProctrackType")
            or self.lists("ProctrackType", "proctrack/cgroup")
            or self.lists("TaskPlugin", "task/cgroup", "cgroup")
            or self.lists("JobAcctGatherType", "jobacct_gather/cgroup")
        )
