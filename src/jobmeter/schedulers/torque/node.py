"""Torque: cgroups under `torque/`, and facts from the MoM's job files, which are XML."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from jobmeter.base.files import read_file, read_text
from jobmeter.base.findings import CAPABILITY_FIX, Finding
from jobmeter.base.text import counted
from jobmeter.model.facts import UNKNOWN
from jobmeter.model.job import JobView
from jobmeter.model.node import Node
from jobmeter.schedulers.node_side import NodeSide, Record, Sighting, Spool
from jobmeter.schedulers.pbs.flags import HOME

_DEFAULT_HOME = "/var/spool/torque"
_ID = r"([0-9]{1,19})(?:[\[-]([0-9]{1,10})\]?)?(?:\.[^/]*)?"
_JOB_PATH = re.compile(rf"(?:^|/)torque/{_ID}$")
# A save writes .JC, removes .JB, and only then links the one to the other.
_JOB_FILE = re.compile(rf"{_ID}\.J[BC]")


class TorqueNodeSide(NodeSide):
    name = "torque"

    def __init__(self, node: Node) -> None:
        self._node = node
        self._home = node.path(_DEFAULT_HOME)

    def claims(self, path: str) -> bool:
        return "torque" in path and bool(_JOB_PATH.search(path))

    def holds_jobs(self, path: str) -> bool:
        return f"/{path}".endswith("/torque")

    def identify(self, sighting: Sighting) -> str | None:
        return _jobid(_JOB_PATH.search(sighting.path))

    def spools(self) -> Sequence[Spool]:
        # Of the two that --job.pbs_home can name, only Torque's home has this file.
        given = HOME.value(self._node.flags)
        if given and os.path.exists(given / "server_name"):
            self._home = given
        with suppress(OSError):
            servers = re.findall(r"[^\s,:]+", read_text(self._home / "server_name"))
            self.cluster = next(iter(servers), None)
        return [Spool(self._home / "mom_priv/jobs", expected=False)]

    def job_of(self, directory: Path, entry: str) -> str | None:
        return _jobid(_JOB_FILE.fullmatch(entry))

    def record(self, jobid: str, files: Sequence[Path]) -> Record | None:
        from jobmeter.schedulers.torque import job_file

        file = min(files, key=lambda path: path.suffix)
        try:
            return job_file.record(read_file(file), jobid, self._node.hostname)
        except FileNotFoundError:
            raise
        except (OSError, ValueError) as error:
            if file.suffix == ".JB":
                self._node.health.error("torque", file, getattr(error, "strerror", error))
            return Record(UNKNOWN)

    def findings(self, cgroups: int, jobs: Sequence[JobView]) -> Iterator[Finding]:
        spool = self._home / "mom_priv/jobs"
        if not (cgroups or os.path.isdir(spool.parent)):
            return
        try:
            files = [name for name in os.listdir(spool) if name.endswith(".JB")]
        except OSError as error:
            denied = isinstance(error, PermissionError)
            yield Finding(
                "warn" if cgroups else "fail",
                f"Torque: {spool}: {error.strerror}, so jobs have no user or queue",
                CAPABILITY_FIX if denied else "give Torque's home as --job.pbs_home",
                if_in_use=isinstance(error, FileNotFoundError),
            )
            return
        listed = counted(len(files), "job file")
        yield Finding("ok", f"Torque: {listed} in {spool}, {counted(cgroups, 'job cgroup')}")
        if files and not cgroups:
            yield Finding(
                "fail",
                "Torque: its jobs have no cgroups",
                "use Torque 6 or later, built with --enable-cgroups, on cgroup v1",
            )


def _jobid(match: re.Match[str] | None) -> str | None:
    """An array's file can be named `123-4` for the job `123[4]`."""
    if not match:
        return None
    return f"{match[1]}[{match[2]}]" if match[2] else match[1]
