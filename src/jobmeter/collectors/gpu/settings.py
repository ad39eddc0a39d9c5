"""The GPU flags."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jobmeter.base.errors import UserError
from jobmeter.base.flags import directory

if TYPE_CHECKING:
    from jobmeter.model.gpu_names import Name

_GAP = "-"


class Settings(NamedTuple):
    nvml: bool = True
    interval: float = 2
    read: Path | None = None
    write: Path | None = None
    leave_empty: bool = False
    order: "Sequence[Name | None] | None" = None
    only_looks: bool = False  # the command checks the directory, and writes nothing there


def _order(text: str) -> "list[Name | None]":
    from jobmeter.model import gpu_names

    order: list[Name | None] = []
    for item in gpu_names.split(text) or [""]:
        name = gpu_names.uuid(item) or gpu_names.pci_address(item) or gpu_names.device_file(item)
        is_part = item.upper().startswith("MIG-") or (name and name.kind == "cap")
        if item != _GAP and (not name or is_part):
            raise argparse.ArgumentTypeError(
                f"{item!r} is not a GPU's UUID, PCI address or device file, such as nvidia2"
            )
        if name and name in order:
            raise argparse.ArgumentTypeError(f"{item!r} is given twice")
        order.append(name)
    return order


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--gpu.nvml",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="read GPUs' use and processes from NVIDIA's library",
    )
    add(
        "--gpu.dcgm-mapping.write",
        type=directory,
        metavar="DIR",
        help="keep the files from which dcgm-exporter labels its series with jobs",
    )
    add(
        "--gpu.dcgm-mapping.read",
        type=directory,
        metavar="DIR",
        help="learn jobs' GPUs from the files of the site's own DCGM hook",
    )
    add(
        "--gpu.dcgm-mapping.idle",
        choices=("remove", "empty"),
        default="remove",
        help="what becomes of an idle GPU's file (default: %(default)s)",
    )
    add(
        "--gpu.dcgm-order",
        type=_order,
        metavar="LIST",
        help="the GPUs as DCGM numbers them, if not in PCI order: nvidia2,0000:07:00.0,GPU-...",
    )
    parser.set_defaults(only_looks=False)


def from_flags(flags: argparse.Namespace) -> Settings:
    read, write = flags.gpu_dcgm_mapping_read, flags.gpu_dcgm_mapping_write
    if read and write and read.resolve() == write.resolve():
        raise UserError(f"--gpu.dcgm-mapping.read and .write both name {read}; give it to one")
    for flag, path in (("read", read), ("write", write)):
        if path and os.path.lexists(path) and not os.path.isdir(path):
            raise UserError(f"--gpu.dcgm-mapping.{flag}: {path} is not a directory")
    return Settings(
        nvml=flags.gpu_nvml,
        read=read,
        write=write,
        leave_empty=flags.gpu_dcgm_mapping_idle == "empty",
        order=flags.gpu_dcgm_order,
        only_looks=flags.only_looks,
    )
