"""Where a Grid Engine is installed, and where its sge_execd spools.

Only the master knows the spool for sure, and a node never calls it. So this goes by what the
installers leave on a node, and then by their defaults.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from jobmeter.base.files import read_text
from jobmeter.model.node import Node
from jobmeter.schedulers.gridengine.flags import SPOOL

ACTIVE_JOBS = "active_jobs"
_DEBIAN_SETTINGS = "/etc/default/gridengine"
_START_SCRIPTS = ("/etc/systemd/system", "/etc/init.d")
_USUAL_ROOTS = ("/var/lib/gridengine", "/usr/share/gridengine", "/opt/sge", "/opt/ocs")
_USUAL_SPOOLS = ("/var/spool/gridengine/execd", "/var/spool/sge", "/var/spool/ocs")


def cells(node: Node) -> list[Path]:
    """Each `$SGE_ROOT/$SGE_CELL` that exists, the likeliest first."""
    root, cell = os.environ.get("SGE_ROOT"), os.environ.get("SGE_CELL") or "default"
    named = [f"{root}/{cell}"] if root else []
    named += [name for file in _files_that_name_cells(node) for name in named_cells(_text(file))]
    named += [f"{usual}/{cell}" for usual in _USUAL_ROOTS]
    paths = dict.fromkeys(map(node.path, named))
    return [path for path in paths if os.path.isdir(f"{path}/common")]


def named_cells(script: str) -> list[str]:
    """From a systemd unit that starts the daemon, or a shell script that sets its variables."""
    found = re.findall(r"(?m)^\s*ExecStart\s*=\s*\"?(/\S+)/common/sgeexecd\b", script)
    root, cell = (
        re.search(rf"""(?m)^[ \t]*(?:export[ \t]+)?{name}=["']?([^\s;"'$`]+)""", script)
        for name in ("SGE_ROOT", "SGE_CELL")
    )
    if root and root[1].startswith("/"):
        found.append(f"{root[1]}/{cell[1] if cell else 'default'}")
    return found


def cluster_name(cells: Sequence[Path]) -> str | None:
    names = (_text(cell / "common/cluster_name").strip() for cell in cells)
    return next(filter(None, names), None)


def host_spool(node: Node, cells: Sequence[Path]) -> Path | None:
    """The directory that holds this node's `active_jobs`, or that will once sge_execd has run."""
    given = SPOOL.value(node.flags)
    if given and os.path.isdir(given / ACTIVE_JOBS):
        return given
    short = node.hostname.partition(".")[0]
    names = dict.fromkeys((short, short.lower(), node.hostname))
    possible = [spool / name for spool in spools(node, cells) for name in names]
    used = [path for path in possible if os.path.isdir(path / ACTIVE_JOBS)]
    return next(iter(used or possible), None)


def spools(node: Node, cells: Sequence[Path]) -> list[Path]:
    """Each `execd_spool_dir` that exists. It has a directory for every host that uses it."""
    if given := SPOOL.value(node.flags):
        return [given]
    named = [node.path(spool) for cell in cells for spool in _configured(node, cell)]
    usual = [*(cell / "spool" for cell in cells), *map(node.path, _USUAL_SPOOLS)]
    return [path for path in dict.fromkeys(named + usual) if os.path.isdir(path)]


def _files_that_name_cells(node: Node) -> Iterator[Path]:
    for directory in map(node.path, _START_SCRIPTS):
        with suppress(OSError):
            yield from (
                directory / name for name in sorted(os.listdir(directory)) if "execd" in name
            )
    if os.path.exists(settings := node.path(_DEBIAN_SETTINGS)):
        yield settings


def _configured(node: Node, cell: Path) -> Iterator[str]:
    """With classic spooling the configuration is text. The host's own overrules the cluster's."""
    short, own = node.hostname.partition(".")[0].lower(), []
    with suppress(OSError):
        names = os.listdir(cell / "common/local_conf")
        own = [name for name in names if name.partition(".")[0].lower() == short]
    for file in (*(f"local_conf/{name}" for name in own), "configuration"):
        yield from re.findall(r"(?m)^\s*execd_spool_dir\s+(/\S*)", _text(cell / "common" / file))


def _text(file: Path) -> str:
    try:
        return read_text(file)
    except OSError:
        return ""
