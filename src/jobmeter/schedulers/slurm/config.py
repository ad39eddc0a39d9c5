"""slurm.conf, and the files beside it that share its syntax."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from jobmeter.base.files import settings_lines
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
_BEFORE_COMMENT = re.compile(r"(?:[^\\#]+|\\.?)*")
_ESCAPE = re.compile(r"\\(.)")
_INCLUDE = re.compile(r"\s*include\s+(\S+)\s*", re.IGNORECASE)
_SETTING = re.compile(r'(?<!\S)(\w+)\s*=\s*(?:"([^"]*)"|(\S*))')
_DEEPEST_INCLUDE = 32
_MOST_INCLUDES = 4096


def places(node: Node, told: str | None = None) -> list[Path]:
    """Where slurm.conf may be, the likeliest first. `told` is where slurmd says that it is."""
    named = (os.environ.get("SLURM_CONF"), told, *_PLACES)
    paths = [node.path(place) for place in named if place]
    if spool := SPOOL.value(node.flags):
        paths.append(spool / "conf-cache/slurm.conf")
    return paths


def find(node: Node, told: str | None = None) -> Path | None:
    return next(filter(os.path.isfile, places(node, told)), None)


def read_lines(node: Node, file: Path) -> Iterator[dict[str, str]]:
    """The settings of each line, under lower-case keys. Raises `OSError` for `file` itself."""
    return _Reader(node).lines((file,))


def _whole_lines(file: Path) -> Iterator[str]:
    """Without comments and escapes, and joined where one ends in a backslash."""
    parts = []
    for line in (*settings_lines(file), ""):
        uncommented = _BEFORE_COMMENT.match(line)
        assert uncommented
        part = uncommented[0].rstrip()
        goes_on = (len(part) - len(part.rstrip("\\"))) % 2
        parts.append(part[:-1] if goes_on else part)
        if not goes_on:
            yield _ESCAPE.sub(r"\1", "".join(parts))
            parts.clear()


class _Reader:
    """Follows Slurm's parse_config.c."""

    def __init__(self, node: Node) -> None:
        self.files: list[Path] = []  # all that it has tried to read
        self._node = node
        self._cluster: str | None = None

    def lines(self, chain: tuple[Path, ...]) -> Iterator[dict[str, str]]:
        """Those of the last file in a chain of includes."""
        self.files.append(chain[-1])
        for line in _whole_lines(chain[-1]):
            if include := _INCLUDE.fullmatch(line):
                yield from self._included(include[1], chain)
            elif found := _SETTING.findall(line):
                settings = {key.lower(): quoted or bare for key, quoted, bare in found}
                self._cluster = settings.get("clustername", self._cluster)
                yield settings

    def _included(self, name: str, chain: tuple[Path, ...]) -> Iterator[dict[str, str]]:
        if "*" in name:  # Slurm takes no wildcards, and skips the line
            return
        try:
            file = self._locate(name, chain)
            if file in chain:
                raise ValueError("it includes itself")
            if len(chain) > _DEEPEST_INCLUDE or len(self.files) > _MOST_INCLUDES:
                raise ValueError("there are too many includes")
            yield from self.lines((*chain, file))
        except (OSError, ValueError) as error:
            self._node.health.error("slurm", f"{chain[-1]}: Include {name[:200]}", error)

    def _locate(self, name: str, chain: tuple[Path, ...]) -> Path:
        if "%c" in name:
            if self._cluster is None:
                raise ValueError("no ClusterName comes before it")
            name = name.replace("%c", self._cluster.lower())
        if name.startswith("/"):
            return self._node.path(name)
        # Beside slurm.conf, however deep the include. 22.05 looks beside the including file.
        files = (chain[0].parent / name, chain[-1].parent / name)
        return next(filter(os.path.exists, files), files[0])


def _modified(file: Path) -> int | None:
    try:
        return os.stat(file).st_mtime_ns
    except (OSError, ValueError):
        return None


class Config:
    """The node-wide settings of slurm.conf and cgroup.conf."""

    def __init__(self, node: Node, file: Path | None) -> None:
        self.file = file
        self._settings: dict[str, str] = {}
        own = (file, file.with_name("cgroup.conf")) if file else ()
        self._stamps = {path: _modified(path) for path in own}
        nodes = 0
        for path in own:
            reader = _Reader(node)
            try:
                for line in reader.lines((path,)):
                    if not line.keys() & {"nodename", "partitionname"}:
                        self._settings.update(line)
                    elif (name := line.get("nodename", "DEFAULT")).upper() != "DEFAULT":
                        nodes += 2 if "[" in name or "," in name else 1
            except FileNotFoundError:
                continue
            except OSError as error:
                node.health.error("slurm", path, error.strerror)
            self._stamps |= {included: _modified(included) for included in reader.files[1:]}
        self.has_several_nodes = nodes > 1

    def has_changed(self) -> bool:
        """Whether any file that it was read from has."""
        return any(_modified(path) != stamp for path, stamp in self._stamps.items())

    def get(self, key: str) -> str:
        return self._settings.get(key.lower(), "")

    def lists(self, key: str, *words: str) -> bool:
        """Whether a comma-separated setting holds one of the words, in any letter case."""
        return not set(self.get(key).lower().split(",")).isdisjoint(map(str.lower, words))

    def enables(self, key: str) -> bool:
        return self.lists(key, "yes", "true", "up", "1")

    @property
    def hides_jobs(self) -> bool:
        """Slurm looks for these letters anywhere in the setting."""
        return any(word in self.get("PrivateData").lower() for word in ("job", "all"))

    @cached_property
    def runs_prolog_at_allocation(self) -> bool:
        """Otherwise a node runs it at the job's first step there. All these flags imply Alloc."""
        implying = ("Contain", "DeferBatch", "ForceRequeueOnFail", "NoHold", "RunInJob", "X11")
        return self.lists("PrologFlags", "Alloc", *implying)

    @cached_property
    def runs_hooks_in_job(self) -> bool:
        return self.lists("PrologFlags", "RunInJob")

    @cached_property
    def makes_cgroups(self) -> bool:
        """Tracking by cgroups is Slurm's default."""
        return not self.lists("CgroupPlugin", "disabled") and (
            not self.get("ProctrackType")
            or self.lists("ProctrackType", "proctrack/cgroup")
            or self.lists("TaskPlugin", "task/cgroup", "cgroup")
            or self.lists("JobAcctGatherType", "jobacct_gather/cgroup")
        )
