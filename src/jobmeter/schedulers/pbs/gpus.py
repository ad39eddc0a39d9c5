"""A PBS job's GPUs, from the two files that the cgroup hook writes on each of its hosts."""

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from jobmeter.base.files import read_text, whole_number
from jobmeter.model import gpu_names
from jobmeter.model.gpu_names import Claim, Name
from jobmeter.model.node import Node
from jobmeter.schedulers.pbs import home

VARIABLES = ("id", "own_vnodes")
_DEVICES = re.compile(r"^\s*(?:export\s+)?CUDA_VISIBLE_DEVICES\s*=(.*)", re.MULTILINE)
_GPUS_HERE = re.compile(r":ngpus=0*[1-9]")


def asks_for_gpus(details: Mapping[str, str]) -> bool:
    return bool(_GPUS_HERE.search(details.get("own_vnodes", "")))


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


class PbsSource:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._home: Path | None = None

    def claims(self, jobid: str, details: Mapping[str, str]) -> list[Claim]:
        """Raises `OSError`."""
        self._home = self._home or home.mom_home(self._node, home.read_settings(self._node))
        aux, hook_data = self._home / "aux", self._home / "mom_priv/hooks/hook_data"
        # The job's own file, which gives its full id, is written later and needs the capability.
        full_id = details.get("id") or _full_id(aux, jobid)
        if not full_id:
            return []
        answers = (
            self._read(aux / f"{full_id}.env", parse_environment),
            self._read(hook_data / full_id, parse_hook_data),
        )
        claims = [claim for claim in answers if claim and claim.names]
        # With its devices controller off, the hook names no device even for a job that has some.
        if not claims and answers[1] and not asks_for_gpus(details):
            return [answers[1]]
        return claims

    def forget(self) -> None:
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
