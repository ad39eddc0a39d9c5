"""The flags that several commands share."""

import argparse
from pathlib import Path

from jobmeter import __version__
from jobmeter.base import logs
from jobmeter.base.flags import address


def add_common(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--log.level",
        type=str.lower,
        choices=logs.LEVELS,
        default="info",
        help="least severe level to log",
    )
    parser.add_argument(
        "--log.format", choices=("logfmt", "json"), default="logfmt", help="form of a log line"
    )
    parser.add_argument("--version", action="version", version=f"jobmeter {__version__}")


def add_web(parser: argparse.ArgumentParser, default_address: str) -> None:
    parser.add_argument(
        "--web.listen-address",
        type=address,
        default=default_address,
        metavar="ADDRESS",
        help="where to serve (default: %(default)s)",
    )
    parser.add_argument(
        "--web.config.file",
        type=lambda text: Path(text) if text else None,
        metavar="FILE",
        help="TLS and passwords, in exporter-toolkit's format",
    )
