"""The GPU flags."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jobmeter.base.errors import UserError
from jobmeter.base.flags import Flag, directory_flag

if TYPE_CHECKING:
    from jobmeter.model.gpu_names import Name

_GAP = "-"


class GpuSettings(NamedTuple):
    nvml: bool = True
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


_NVML = Flag("--gpu.nvml", "read GPUs' use and processes from NVIDIA's library", default=True)
_WRITE = directory_flag(
    "--gpu.dcgm-mapping.write",
    "keep the files from which dcgm-exporter labels its series with jobs",
)
_READ = directory_flag(
    "--gpu.dcgm-mapping.read", "learn jobs' GPUs from the files of the site's own DCGM hook"
)
_IDLE = Flag(
    "--gpu.dcgm-mapping.idle",
    "what becomes of an idle GPU's file",
    "remove",
    str,
    choices=("remove", "empty"),
)
_ORDER: "Flag[list[Name | None] | None]" = Flag(
    "--gpu.dcgm-order",
    "the GPUs as DCGM numbers them, if not in PCI order: nvidia2,0000:07:00.0,GPU-...",
    None,
    _order,
    "LIST",
)
FLAGS = (_NVML, _WRITE, _READ, _IDLE, _ORDER)


def from_flags(flags: argparse.Namespace) -> GpuSettings:
    read, write = _READ.value(flags), _WRITE.value(flags)
    if read and write and read.resolve() == write.resolve():
        raise UserError(
            f"--gpu.dcgm-mapping.read and .write both name {read}; use only one of them for that "
            "directory"
        )
    for flag, path in (("read", read), ("write", write)):
        if path and os.path.lexists(path) and not os.path.isdir(path):
            raise UserError(f"--gpu.dcgm-mapping.{flag}: {path} is not a directory")
    return GpuSettings(
        nvml=_NVML.value(flags),
        read=read,
        write=write,
        leave_empty=_IDLE.value(flags) == "empty",
        order=_ORDER.value(flags),
        only_looks=flags.only_looks,
    )
