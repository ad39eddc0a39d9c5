"""A PBS job's GPUs, from the two files that the cgroup hook writes on each of its hosts."""

import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from jobmeter.base.files import read_text, whole_number
from jobmeter.model import gpu_names
from jobmeter.model.gpu_names import Claim, Name
from jobmeter.model.gpus import Card
from jobmeter.model.job import JobView
from jobmeter.model.node import Node
from jobmeter.schedulers.gpu_side import GpuSide
from jobmeter.schedulers.pbs import home
from jobmeter.schedulers.pbs.allocation import allocation_of

_DEVICES = re.compile(r"^\s*(?:export\s+)?CUDA_VISIBLE_DEVICES\s*=(.*)", re.MULTILINE)


def parse_environment(text: str) -> tuple[Name, ...]:
    """Releases 18 and 19 write minor numbers, and later ones UUIDs. Raises `ValueError`."""
    match = _DEVICES.search(text)
    return tuple(map(_name, gpu_names.split(match[1]))) if match else ()


def _name(item: str) -> Name:
    if (minor := whole_number(item)) is not None:
        return Name("minor", minor)
    if name := gpu_names.uuid(item):
        return name
    raise ValueError(f"{item[:80]!r} is neither a UUID nor a minor number")


def parse_hook_data(text: str) -> tuple[Name, ...]:
    """Raises `ValueError`."""
    try:
        data = json.loads(text)
    except RecursionError:
        raise ValueError("nested too deep") from None
    devices = data.get("device_names", []) if isinstance(data, dict) else None
    if not isinstance(devices, list):
        raise ValueError("not what the cgroup hook writes")
    return tuple(filter(None, (gpu_names.device_file(str(device)) for device in devices)))


class PbsGpuSide(GpuSide):
    fix = "enable the devices controller in the cgroup hook's configuration"
    # The hook writes some time after it has made the cgroup, and again if a job is resized.
    is_polled = True

    def __init__(self, node: Node) -> None:
        self._node = node
        self._home: Path | None = None

    def clues(self, job: JobView) -> object:
        allocation = allocation_of(job.facts)
        return allocation.full_id, allocation.vnodes, job.exported

    def claims(self, job: JobView, cards: Sequence[Card]) -> list[Claim]:
        self._home = self._home or home.mom_home(self._node, home.read_settings(self._node))
        aux, hook_data = self._home / "aux", self._home / "mom_priv/hooks/hook_data"
        # The job's own file, which gives its full id, is written later and needs the capability.
        full_id = allocation_of(job.facts).full_id or _full_id(aux, job.jobid)
        if not full_id:
            return []
        answers = (
            self._read(aux / f"{full_id}.env", parse_environment),
            self._read(hook_data / full_id, parse_hook_data),
        )
        claims = [claim for claim in answers if claim and claim.names]
        # With its devices controller off, the hook names no device even for a job that has some.
        if not claims and answers[1] and not job.facts.allocation.gpus:
            return [answers[1]]
        return claims

    def forget_configuration(self) -> None:
        self._home = None

    def _read(self, file: Path, parse: Callable[[str], tuple[Name, ...]]) -> Claim | None:
        try:
            # The hook writes in place, so for a moment the file is empty.
            text = read_text(file, follow_links=False)
            return Claim(str(file), parse(text)) if text.strip() else None
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None
        except OSError as error:
            self._node.health.error("gpu", file, error.strerror)
        except ValueError as error:
            self._node.health.error("gpu", file, error)
        return None


def _full_id(aux: Path, jobid: str) -> str | None:
    try:
        entries = os.listdir(aux)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    own = (entry for entry in entries if entry.startswith(f"{jobid}.") and entry.endswith(".env"))
    return next((entry.removesuffix(".env") for entry in own), None)
