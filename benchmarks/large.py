"""The agent's cost on a full cgroup v2 node, in a guest whose clock counts instructions.

The guest has one CPU of many possible ones, so the kernel's loops over all CPUs are in the times.
Cache misses and contention for locks, which real hardware adds, are not.
"""

import argparse
import shlex
import subprocess
from pathlib import Path

from tests.lab.guest import Guest
from tests.lab.install import install_jobmeter
from tests.lab.machine import ROOT, Machine, boot
from tests.support import workload

_FOR_THE_GUEST = ["benchmarks/large_guest.py"]
_FOR_THE_GUEST += [f"tests/support/{name}.py" for name in ("exporters", "pages", "waiting")]


def measure(guest: Guest, flags: argparse.Namespace) -> None:
    if guest.run("cat /sys/devices/system/cpu/possible") != f"0-{flags.cpus - 1}":
        raise SystemExit(f"the guest's kernel does not count {flags.cpus} possible CPUs")
    install_jobmeter(guest)
    workload.build(guest.shared)
    floor = ROOT / "benchmarks/read_floor.c"
    subprocess.run(["cc", "-O2", "-o", guest.shared / "read_floor", floor], check=True)
    subprocess.run(
        ["tar", "-cf", guest.shared / "bench.tar", *_FOR_THE_GUEST], cwd=ROOT, check=True
    )
    command = ["python3", "-m", "benchmarks.large_guest", str(flags.jobs or flags.cpus)]
    command += [str(flags.minutes), f"--cache={flags.cache}"]
    if flags.cgroup_exporter:
        guest.run(f"install {guest.share(flags.cgroup_exporter)} /usr/local/bin/peer")
        command.append("--peer=/usr/local/bin/peer")
    guest.run("install /host/workload /host/read_floor /usr/local/bin; tar -xf /host/bench.tar")
    print(guest.run(shlex.join(command), timeout=3600))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpus", type=int, default=128, help="at most 255")
    parser.add_argument("--jobs", type=int, help="default: one for each CPU")
    parser.add_argument("--minutes", type=int, default=5, help="for which the agent is measured")
    parser.add_argument("--cache", type=int, default=0, help="MiB of page cache in each job")
    parser.add_argument("--cgroup_exporter", type=Path, metavar="BINARY")
    flags = parser.parse_args()
    with boot(Machine("trixie", "v2", None, possible_cpus=flags.cpus)) as guest:
        measure(guest, flags)


if __name__ == "__main__":
    main()
