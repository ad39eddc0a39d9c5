"""The tools whose series cluster mode can serve, and the flags that choose them."""

import argparse

from jobmeter.base.errors import UserError
from jobmeter.cluster.schema import ClusterSchema
from jobmeter.cluster.series import NATIVE
from jobmeter.compat import mso4sc, slurmctld, vpenso

_BY_NAME = {"native": NATIVE, "vpenso": vpenso.SCHEMA, "mso4sc": mso4sc.SCHEMA}


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("other tools' series, on Slurm").add_argument
    add(
        "--metrics.schema",
        dest="metrics_schema",
        action="append",
        choices=_BY_NAME,
        help="which series /metrics holds; repeatable (default: native)",
    )
    slurmctld.USERS_FLAG.add_to(add)


def chosen(flags: argparse.Namespace) -> list[ClusterSchema]:
    """Those of `--metrics.schema`, and slurmctld's pages, which need no flag."""
    return [slurmctld.schema(flags), *(_BY_NAME[name] for name in _names(flags))]


def check_scheduler(flags: argparse.Namespace, scheduler: str) -> None:
    """Raises `UserError` if a schema was asked for that this scheduler cannot fill."""
    for name in _names(flags):
        if not _BY_NAME[name].applies_to(scheduler):
            raise UserError(f"--metrics.schema={name} needs Slurm, not {scheduler}")


def _names(flags: argparse.Namespace) -> list[str]:
    return list(dict.fromkeys(flags.metrics_schema or ["native"]))
