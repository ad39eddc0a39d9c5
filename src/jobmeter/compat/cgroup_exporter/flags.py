"""cgroup_exporter's flags, which Jobstats' fork of it takes too."""

import argparse

from jobmeter.base.flags import Flag, directory_flag
from jobmeter.compat.protocol import positive_number
from jobmeter.model.node import CGROUP_ROOT

LISTEN_ADDRESS = ":9306"


def _cgroup_paths(text: str) -> tuple[str, ...]:
    paths = [path.strip().strip("/") for path in text.split(",") if path.strip()]
    names = {name for path in paths if path for name in path.split("/")}
    if not paths or names & {"", ".", ".."} or any(p.startswith("sys/fs/cgroup") for p in paths):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a list of paths below the cgroup root, such as /slurm,/user.slice"
        )
    return tuple(f"/{path}" for path in dict.fromkeys(paths))


PATHS: Flag[tuple[str, ...] | None] = Flag(
    "--config.paths",
    "the cgroups to serve, such as /slurm,/user.slice",
    None,
    _cgroup_paths,
    "PATHS",
)
EXECUTABLES = Flag(
    "--collect.proc",
    "count each cgroup's processes by executable, for callers that log in",
    default=False,
)
LONGEST_EXECUTABLE = Flag(
    "--collect.proc.max-exec",
    "a longer executable's name loses its middle",
    100,
    positive_number,
    "BYTES",
)
_NO_OWN_SERIES = Flag(
    "--web.disable-exporter-metrics", "leave out process_* and jobmeter_*", default=False
)
_CGROUP_ROOT = directory_flag("--path.cgroup.root", f"as {CGROUP_ROOT.name}")
_PROC_ROOT = directory_flag("--path.proc.root", "where /proc is")
FLAGS = (PATHS, EXECUTABLES, LONGEST_EXECUTABLE, _NO_OWN_SERIES, _CGROUP_ROOT, _PROC_ROOT)


def translate(flags: argparse.Namespace) -> None:
    CGROUP_ROOT.set(flags, _CGROUP_ROOT.value(flags) or CGROUP_ROOT.value(flags))
    flags.proc_root = _PROC_ROOT.value(flags)
    flags.agent_series = not _NO_OWN_SERIES.value(flags)
