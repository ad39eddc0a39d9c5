"""Where things are on the node that is being read."""

import os
import re
import socket
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from jobmeter.base.files import read_text
from jobmeter.base.flags import directory_flag
from jobmeter.base.health import Health

CGROUP_ROOT = directory_flag("--cgroup.root", "where cgroups are mounted (default: /sys/fs/cgroup)")
_MOST_CPUS = 8192


@dataclass
class Node:
    """What is None has a default under the rootfs."""

    rootfs: Path = Path("/")
    proc_root: Path | None = None
    given_hostname: str | None = None
    flags: Namespace = field(default_factory=Namespace)  # read with `Flag.value`
    health: Health = field(default_factory=Health)

    def path(self, absolute: str | Path) -> Path:
        """Under the rootfs, as is the target of an absolute link that the node has there."""
        if self.is_this_machine:
            return self.rootfs / absolute
        path = self.rootfs
        for name in str(absolute).split("/"):
            path /= name
            if os.path.islink(path) and (target := os.readlink(path)).startswith("/"):
                inside = self.rootfs / target.lstrip("/")
                path = inside if os.path.lexists(inside) else path
        return path

    @cached_property
    def is_this_machine(self) -> bool:
        return self.rootfs == Path("/")

    @cached_property
    def proc(self) -> Path:
        return self.proc_root or self.path("/proc")

    @cached_property
    def has_our_processes(self) -> bool:
        """Whether a pid under `proc` means the same to our system calls, as in no copy of it."""
        with suppress(OSError):
            return os.readlink(self.proc / "self") == str(os.getpid())
        return False

    @property
    def cgroups(self) -> Path:
        return CGROUP_ROOT.value(self.flags) or self.path("/sys/fs/cgroup")

    @cached_property
    def hostname(self) -> str:
        if self.given_hostname:
            return self.given_hostname
        text = ""
        if not self.is_this_machine and os.path.exists(file := self.path("/etc/hostname")):
            try:
                text = read_text(file)
            except OSError as error:
                self.health.error("hostname", file, f"{error.strerror}; set --hostname")
        names = (line.partition("#")[0].strip() for line in text.splitlines())
        return next(filter(None, names), socket.gethostname())

    @property
    def cores(self) -> tuple[int | None, ...]:
        """For each CPU the first CPU of its core, or None if it is offline."""
        known = {}
        for cpu in self.path("/sys/devices/system/cpu").glob("cpu[0-9]*"):
            with suppress(OSError, ValueError):
                siblings = read_text(cpu / "topology/thread_siblings_list")
                known[int(cpu.name.removeprefix("cpu"))] = int(re.split("[-,]", siblings)[0])
        return tuple(map(known.get, range(min(max(known, default=-1) + 1, _MOST_CPUS))))

    @property
    def memory_bytes(self) -> int | None:
        try:
            match = re.search(r"MemTotal: +([0-9]{1,15}) kB", read_text(self.proc / "meminfo"))
        except OSError:
            return None
        return int(match[1]) * 1024 if match else None

    @cached_property
    def trusted_owners(self) -> frozenset[int]:
        """Root, and whoever owns a copy of a node."""
        return frozenset({0, os.stat(self.rootfs).st_uid})
