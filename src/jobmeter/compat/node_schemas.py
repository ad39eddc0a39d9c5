"""The schemas that `--metrics.schema` chooses among on a node, and their flags."""

import argparse
from collections.abc import Collection
from typing import Any, NoReturn

from jobmeter.base.errors import UserError
from jobmeter.base.flags import Flag, Parser
from jobmeter.compat.cgroup_exporter import CgroupExporter
from jobmeter.compat.jobstats import Jobstats
from jobmeter.compat.pbs_exporter import PbsExporter
from jobmeter.compat.protocol import ReplacedExporter

NATIVE = "native"
EXPORTERS: dict[str, ReplacedExporter] = {
    each.name: each for each in (PbsExporter(), CgroupExporter(), Jobstats())
}


class _ShowFlags(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        own = Parser(
            usage=f"{parser.prog} --metrics.schema=NAME [FLAG]...".replace("%", "%%"),
            description="The flags of the exporters that jobmeter replaces",
            add_help=False,
        )
        add_exporters_flags(own, EXPORTERS)
        own.print_help()
        parser.exit()


def add_flags(parser: argparse.ArgumentParser, shown: Collection[str] = ()) -> None:
    """`--help` lists only the flags of the schemas that are `shown`."""
    parser.add_argument(
        "--metrics.schema",
        choices=(NATIVE, *EXPORTERS),
        action="append",
        help="series to serve (repeatable)",
    )
    parser.add_argument(
        "--help-compat",
        action=_ShowFlags,
        nargs=0,
        default=argparse.SUPPRESS,
        help="show the flags that come with other exporters' schemas, and exit",
    )
    add_exporters_flags(parser, shown)


def add_exporters_flags(parser: argparse.ArgumentParser, shown: Collection[str]) -> None:
    by_schemas: dict[tuple[str, ...], list[Flag[Any]]] = {}
    for flag, schemas in _schemas_by_flag().items():
        by_schemas.setdefault(schemas, []).append(flag)
    for schemas, flags in by_schemas.items():
        group = parser.add_argument_group(f"with {_needed(schemas)}")
        for flag in flags:
            flag.add_to(group.add_argument, hidden=not any(name in shown for name in schemas))


def names(flags: argparse.Namespace) -> list[str]:
    return list(dict.fromkeys(flags.metrics_schema or [NATIVE]))


def chosen(flags: argparse.Namespace) -> list[ReplacedExporter]:
    """Raises `UserError` for schemas that exclude each other, or a flag without its schema."""
    exporters = [EXPORTERS[name] for name in names(flags) if name != NATIVE]
    for exporter in exporters:
        for other in filter(names(flags).__contains__, exporter.excludes):
            raise UserError(
                f"--metrics.schema: {other} and {exporter.name} export the same metrics with "
                "different labels; choose one"
            )
    for flag, schemas in _schemas_by_flag().items():
        if flag.is_given(flags) and set(schemas).isdisjoint(names(flags)):
            raise UserError(f"{flag.name} works only with {_needed(schemas)}")
    return exporters


def defaults(flags: argparse.Namespace) -> dict[str, object]:
    """The port is the replaced exporter's, where Prometheus would look for all series there."""
    first, *others = {name != NATIVE and EXPORTERS[name].listen_address for name in names(flags)}
    return {"web_listen_address": first} if first and not others else {}


def _schemas_by_flag() -> dict[Flag[Any], tuple[str, ...]]:
    schemas: dict[Flag[Any], tuple[str, ...]] = {}
    for exporter in EXPORTERS.values():
        for flag in exporter.flags:
            schemas[flag] = (*schemas.get(flag, ()), exporter.name)
    return schemas


def _needed(schemas: Collection[str]) -> str:
    return " or ".join(f"--metrics.schema={name}" for name in schemas)
