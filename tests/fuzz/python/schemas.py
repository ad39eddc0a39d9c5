"""What the other programs' schemas parse: PBS's chunks, CPU lists, executables and paths."""

import argparse
import os
from contextlib import suppress

from jobmeter.compat.cgroup_exporter import cpusets, executables, flags, paths
from jobmeter.compat.pbs_exporter import jobs
from jobmeter.export import labels
from jobmeter.schedulers.pbs.allocation import parse_vnodes

SEEDS = [
    b'1:ncpus=2:mem=16mw:note="a+9:ngpus=9"+3:ncpus=8:ngpus=2:nfpgas=1',
    b"(n1[0]:ncpus=2:mem=1gb+n1_0:ngpus=1)+(n1.example.org:ncpus=1)",
    b"0-3,8,10-383\n",
    b"/opt/caf\xc3\xa9/bin/solver (deleted)",
    b"/slurm, /user.slice/,/system.slice/n[1]_slurmstepd.scope,/a/b/c",
]


def fuzz_one(data):
    text = os.fsdecode(data)

    chunks, totals = jobs.selection(text)
    amounts = [totals, *jobs.allocations(parse_vnodes(text), "n1").values()]
    assert chunks >= 0
    assert all(amount >= 0 for each in amounts for amount in each.values())

    cpus = cpusets.spell_out(data)
    assert cpus.count(",") < 8192
    assert cpusets.spell_out(cpus.encode()) == cpus

    executable = executables.shorten(data, len(data) % 120 + 1)
    assert b"\n" not in labels.render({"exec": executable})

    with suppress(argparse.ArgumentTypeError):
        flags.PATHS.set(given := argparse.Namespace(), flags.PATHS.parse(text))
        for pattern in paths.CgroupPaths(given).globs:
            names = pattern.split("/")
            assert len(names) == 2 and not {"", ".", ".."} & set(names)
