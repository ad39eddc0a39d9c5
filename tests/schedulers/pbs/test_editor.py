"""Edits of a request, by pbs_resources(7B) and by how OpenPBS's qsub reads a script."""

import json
import random
import re

import pytest

from jobmeter.base.errors import UserError
from jobmeter.model.request import NodeShare
from jobmeter.schedulers.pbs import SCHEDULER
from tests.support import request_edits
from tests.support.paths import DATA
from tests.support.request_edits import GIB, MIB, nodes

SIZES = {"b": 1, "kb": 1024, "mb": MIB, "gb": GIB, "mw": 8 * MIB}


def qsub(directives, body="./work"):
    return request_edits.script_of("#PBS", directives, body)


def edit(*arguments, **named):
    return request_edits.edit(SCHEDULER, *arguments, **named)


@pytest.mark.parametrize(
    ("before", "shares", "wishes", "after"),
    [
        (
            "-l select=4:ncpus=32:mpiprocs=4:ompthreads=8:mem=32GB:model=sky -l place=scatter",
            nodes(4, 32),
            {"memory": 2560 * MIB},
            "-l select=4:ncpus=32:mpiprocs=4:ompthreads=8:mem=2560mb:model=sky -l place=scatter",
        ),
        (
            "-l select=2:ncpus=32:mpiprocs=4:ompthreads=8:ngpus=2:mem=32gb,place=free:shared",
            nodes(2, 32, gpus=2),
            {"gpus": 1, "cpus": 7},
            "-l select=2:ncpus=8:mpiprocs=4:ompthreads=2:ngpus=1:mem=32gb,place=scatter:shared",
        ),
        (
            "-lselect=1:ncpus=2:mem=64gb+2:ncpus=8:mem=8gb",
            [*nodes(2, 8, 8 * GIB), NodeShare("n0", 2, 2, 0, 64 * GIB)],
            {"memory": [GIB, 2 * GIB, 20 * GIB]},
            "-lselect=1:ncpus=2:mem=20gb+2:ncpus=8:mem=2gb\n-l place=scatter",
        ),
        (
            "-l select=4:ncpus=2:mem=8gb",
            nodes(),
            {"cpus": 2, "memory": 3 * GIB},
            "-l select=4:ncpus=1:mem=768mb\n-l place=pack",
        ),
        ('-l "select=ncpus=8"', nodes(), {"memory": GIB}, '-l "select=ncpus=8:mem=1gb"'),
        (
            "-V -l select=1:ncpus=8:\\\nmem=32gb",
            nodes(),
            {"memory": GIB},
            "-V -l select=1:ncpus=8:\\\nmem=1gb",
        ),
        (
            "-l ncpus=8,mem=32gb\n-l mem=5gb",  # the first counts
            nodes(),
            {"cpus": 2, "memory": GIB},
            "-l ncpus=2,mem=1gb\n-l mem=5gb",
        ),
        ("-l ncpus=8", nodes(), {"memory": GIB}, "-l ncpus=8\n-l mem=1gb"),
        ("-N a", nodes(cpus=1), {"memory": GIB}, "-N a\n-l select=1:mem=1gb"),
        (
            "-l nodes=2:ppn=8,mem=64gb",
            nodes(2),
            {"cpus": 2, "memory": 3 * GIB},
            "-l nodes=2:ppn=8,mem=6gb",
        ),
        (
            "-l select=1:ncpus=8:mem=32gb:vmem=40gb",
            nodes(),
            {"memory": 64 * GIB},
            "-l select=1:ncpus=8:mem=64gb:vmem=72gb",
        ),
        (
            "-l select=1:ncpus=8:mem=32gb",  # a site whose ncpus are whole cores
            nodes(cpus=16, cores=8),
            {"cpus": 4},
            "-l select=1:ncpus=2:mem=32gb",
        ),
        (
            "-l select=16:ncpus=1:mem=4gb",
            nodes(2),
            {"memory": 64 * GIB},
            "-l select=16:ncpus=1:mem=8gb",
        ),
        ("-l ncpus=8,walltime=10:00:00", nodes(), {"time": 9000}, "-l ncpus=8,walltime=02:30:00"),
    ],
)
def test_all_else_of_a_request_is_kept(before, shares, wishes, after):
    before, after = (qsub(text).replace("\\\n#PBS ", "\\\n") for text in (before, after))
    done = edit(before, shares, **wishes)
    assert (done.script, done.warnings) == (after, [])


@pytest.mark.parametrize(
    ("directives", "body", "wishes", "why"),
    [
        ("-l select=2:ncpus=8:mpiprocs=8", "a", {"cpus": 2}, "only with fewer ranks"),
        ("-l select=2:ncpus=8", "mpirun -np 16 a", {"cpus": 2}, "Line 3"),
        ("-l select=2:ncpus=8", "mpiexec -n $NCPUS a", {"cpus": 2}, "Line 3"),
        ("-l select=2:ncpus=8,place=scatter:excl", "a", {"cpus": 2, "memory": GIB}, "whole nodes"),
        ("-l select=2:ncpus=8:mem=32gb:vmem=32gb", "a", {"memory": GIB}, "without swap"),
        ("-l select=16:ncpus=1:mem=4gb", "a", {"memory": 8 * GIB}, "mem=1gb is enough"),
        ("-l select=2:ncpus=8,min_walltime=60,max_walltime=7200", "a", {"time": 600}, "PBS picks"),
        ("-l select=1:ncpus=8", "a", {"cpus": 2, "memory": GIB, "time": 600}, "not what the job"),
    ],
)
def test_a_cut_that_could_break_the_job_is_not_made(directives, body, wishes, why):
    done = edit(qsub(directives, body), nodes(2), limit=3600, **wishes)
    assert (done.script, done.lines) == (qsub(directives, body), [])
    assert why in done.remarks


def test_what_a_hook_added_is_respected():
    script = qsub("-l select=1:ncpus=8")
    request = {"select": "1:ncpus=8:mem=32gb:mpiprocs=4", "soft_walltime": "01:00:00"}
    done = edit(script, request=request, limit=7200, cpus=2, time=600)
    assert done.script == qsub("-l select=1:ncpus=4:mem=32gb\n-l walltime=01:00:00")


def test_without_a_script_the_servers_select_is_edited():
    request = {"select": "2:ncpus=8:mpiprocs=2:mem=32gb", "place": "free"}
    assert edit(None, nodes(2), request=request, cpus=3, memory=GIB).lines == [
        ("#PBS -l select=2:ncpus=4:mpiprocs=2:mem=1gb", "-l select=2:ncpus=8:mpiprocs=2:mem=32gb"),
        ("#PBS -l place=scatter", "any -l place"),
    ]


@pytest.mark.parametrize("request_", [{}, {"select": "2:ncpus=8:a=" + "b" * 8180}, {"select": "+"}])
def test_with_only_the_shares_no_select_is_made_up(request_):
    done = edit(None, nodes(2), request=request_, cpus=2, memory=GIB, time=600)
    assert [line for line, _ in done.lines] == ["#PBS -l walltime=00:10:00"]
    assert "1gb" in done.memory.remark and "by hand" in done.cpus.remark


def test_another_prefix_is_read_as_qsub_is_told_of_it(monkeypatch):
    script = request_edits.script_of("#JOB", "-l select=1:ncpus=8:mem=32gb")
    with pytest.raises(UserError, match=r"line 2 .* #JOB: set PBS_DPREFIX"):
        edit(script)
    monkeypatch.setenv("PBS_DPREFIX", "#JOB")
    assert edit(script, memory=GIB).script == script.replace("32gb", "1gb")


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (qsub("-l select=1:mem=1.5gb"), "line 2 .* '1.5gb' where a size"),
        (qsub("-N a\n-l select=1::ncpus=2"), "line 3 .* where a chunk"),
        (qsub("-l walltime=1h"), "line 2 .* where a time"),
        (qsub("-l"), "line 2 .* with its value"),
        ("#!/bin/sh\n#SBATCH -c 8\n", "line 2 .* #SBATCH directive"),
    ],
)
def test_what_cannot_be_read_is_refused(script, said):
    with pytest.raises(UserError, match=said):
        edit(script)


def chunks_of(select):
    """Each chunk as often as it is asked for."""
    listed = []
    for chunk in select.split("+"):
        count, _, rest = chunk.partition(":")
        listed += [dict(part.split("=") for part in rest.split(":"))] * int(count)
    return listed


def total(chunks, name):
    amounts = (re.fullmatch(r"(\d+)(\w*)", chunk.get(name, "0")) for chunk in chunks)
    return sum(int(match[1]) * SIZES.get(match[2], 1) for match in amounts)


def check(select, hosts, wishes, **known):
    """`hosts` has each chunk's. Returns whether anything changed."""

    def by_host(text):
        pairs = list(zip(hosts, chunks_of(text), strict=True))
        return {
            name: [chunk for host, chunk in pairs if host == name] for name in sorted(set(hosts))
        }

    shares = [
        NodeShare(name, total(own, "ncpus"), None, total(own, "ngpus"), total(own, "mem") or None)
        for name, own in by_host(select).items()
    ]
    wanted = {name: list(map(wish, shares)) for name, wish in wishes.items()}
    done = edit(qsub(f"-l select={select}"), shares, **known, **wanted)
    assert done.warnings == []
    edited = re.search(r"select=(\S+)", done.script)[1]
    for before, after in zip(chunks_of(select), chunks_of(edited), strict=True):
        for name in before.keys() - {"ncpus", "mem", "ompthreads"}:
            assert after[name] == before[name]
        ranks, threads = (int(after.get(name, 1)) for name in ("mpiprocs", "ompthreads"))
        assert after == before or ranks * threads <= max(1, int(after["ncpus"]))
    for index, (share, own) in enumerate(zip(shares, by_host(edited).values(), strict=True)):
        for name, resource in (("cpus", "ncpus"), ("memory", "mem")):
            granted = name in wanted and getattr(done, name).amounts
            least = wanted[name][index] if granted else getattr(share, name) or 0
            assert total(own, resource) >= least, (select, wanted, edited)
    assert edit(done.script, shares, **known, **wanted).script == done.script
    return edited != select


@pytest.mark.parametrize("recording", ["pbs-master-v1", "pbs-20.0.1-v1", "pbs-23.06.06-v1"])
def test_the_recorded_requests(recording):
    text = (DATA / "cluster" / recording / "qstat-ft.json").read_text(errors="replace")
    pattern = r'"exec_host":\s*("[^"]*").*?"select":\s*("[^"]*")'
    jobs = {tuple(map(json.loads, found)) for found in re.findall(pattern, text, re.DOTALL)}
    assert len(jobs) >= 3
    for exec_host, select in jobs:
        hosts = [chunk.partition("/")[0] for chunk in exec_host.split("+")]
        wishes = {"cpus": lambda share: min(1, share.cpus), "memory": lambda _: 48 * MIB}
        changed = check(select, hosts, wishes, request={"select": select})
        assert changed != ("mem=64mw:vmem=64mw" in select), select


def test_any_select_keeps_its_chunks_and_ranks_and_gets_its_wishes():
    rng, changed = random.Random(15), 0
    for _ in range(300):
        parts = []
        for _ in range(rng.randint(1, 3)):
            ranks, threads = rng.randint(1, 4), rng.randint(1, 4)
            extra = rng.choice(
                ("", f":mpiprocs={ranks}", f":mpiprocs={ranks}:ompthreads={threads}")
            )
            size = f"mem={rng.randint(1, 9)}gb"
            parts.append(f"{rng.randint(1, 3)}:ncpus={ranks * threads}{extra}:{size}:arch=x")
        select = "+".join(parts)
        count = len(chunks_of(select))
        hosts = [f"n{index}" for index in rng.sample(range(count), count)]
        wishes = {
            "cpus": lambda share: rng.randint(1, share.cpus),
            "memory": lambda share: rng.randint(1, 3 * share.memory // 2),
        }
        changed += check(select, rng.choice((hosts, ["n0"] * count)), wishes)
    assert changed > 250
