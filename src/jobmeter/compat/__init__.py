"""The schemas that `--metrics.schema` chooses among, and the flags of the programs they stand for.

Each is a module here with a `create(flags, node)`. Only those that are chosen are imported.
"""

import argparse
import importlib

from jobmeter.agent import NATIVE
from jobmeter.base.errors import UserError
from jobmeter.base.files import whole_number
from jobmeter.base.flags import directory
from jobmeter.model.node import Node
from jobmeter.model.series import Schema

_NAMES = ("native", "pbs_exporter", "cgroup_exporter", "jobstats")
_CGROUP_EXPORTERS = {"cgroup_exporter", "jobstats"}
_SWITCH = argparse.BooleanOptionalAction


def _positive(text: str) -> int:
    if not (number := whole_number(text)) or number > 1_000_000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 1000000")
    return number


def _cgroup_paths(text: str) -> list[str]:
    paths = [path.strip().strip("/") for path in text.split(",") if path.strip()]
    names = {name for path in paths if path for name in path.split("/")}
    if not paths or names & {"", ".", ".."} or any(p.startswith("sys/fs/cgroup") for p in paths):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a list of paths below the cgroup root, such as /slurm,/user.slice"
        )
    return [f"/{path}" for path in dict.fromkeys(paths)]


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--metrics.schema", choices=_NAMES, action="append", help="series to serve (repeatable)"
    )

    add = parser.add_argument_group("with the pbs_exporter schema").add_argument
    for flag, default, text in (
        ("--cgroup.enabled", True, "serve pbs_cgroup_*"),
        ("--job.enabled", True, "serve pbs_job_*"),
        ("--node.enabled", False, "serve pbs_node_*, from pbsnodes"),
    ):
        add(flag, dest=_dest(flag), action=_SWITCH, default=default, help=text)
    add(
        "--scrape.timeout",
        dest="scrape_timeout",
        type=_positive,
        default=5,
        metavar="SECONDS",
        help="how long pbsnodes may take (default: %(default)s)",
    )

    add = parser.add_argument_group("with the cgroup_exporter or jobstats schema").add_argument
    add(
        "--config.paths",
        dest="config_paths",
        type=_cgroup_paths,
        metavar="PATHS",
        help="the cgroups to serve, such as /slurm,/user.slice",
    )
    for flag, text in (
        ("--collect.proc", "count each cgroup's processes by executable"),
        ("--collect.username", "jobstats: serve cgroup_info"),
        ("--collect.fullslurm", "jobstats: serve Slurm's steps too"),
        ("--web.disable-exporter-metrics", "leave out process_* and jobmeter_*"),
    ):
        add(flag, dest=_dest(flag), action=_SWITCH, default=False, help=text)
    add(
        "--collect.proc.max-exec",
        dest="collect_proc_max_exec",
        type=_positive,
        default=100,
        metavar="BYTES",
        help="a longer executable's name loses its middle (default: %(default)s)",
    )
    for flag, dest, text in (
        ("--path.cgroup.root", "cgroup_root", "as --cgroup.root"),
        ("--path.proc.root", "path_proc_root", "where /proc is"),
    ):
        add(flag, dest=dest, type=directory, metavar="DIR", help=text)
    add("--path.slurmstepd.scope", dest="scope", metavar="PATH", help="ignored: all are found")


def _dest(flag: str) -> str:
    return flag[2:].replace(".", "_").replace("-", "_")


def names(flags: argparse.Namespace) -> list[str]:
    return list(dict.fromkeys(flags.metrics_schema or ["native"]))


def defaults(schemas: list[str]) -> dict[str, object]:
    """Prometheus looks for cgroup_exporter's series on that program's port."""
    return {"web_listen_address": ":9306"} if _CGROUP_EXPORTERS.issuperset(schemas) else {}


def chosen(flags: argparse.Namespace, node: Node) -> list[Schema]:
    if _CGROUP_EXPORTERS.issubset(names(flags)):
        raise UserError(
            "--metrics.schema: cgroup_exporter and jobstats give the same series other labels; "
            "choose one"
        )
    return [
        NATIVE
        if name == "native"
        else importlib.import_module(f"{__name__}.{name}.schema").create(flags, node)
        for name in names(flags)
    ]
