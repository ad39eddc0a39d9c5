"""Edits of a request, by Grid Engine's qsub(1), queue_conf(5) and complex(5)."""

import random
import re

import pytest

from jobmeter.base.errors import UserError
from jobmeter.schedulers.gridengine import SCHEDULER
from tests.support import request_edits
from tests.support.request_edits import GIB, MIB, nodes


def qsub(directives, body="./work"):
    return request_edits.script_of("#$", directives, body)


def edit(*arguments, **named):
    return request_edits.edit(SCHEDULER, *arguments, **named)


@pytest.mark.parametrize(
    ("before", "wishes", "after"),
    [
        ("-pe smp 8 -l mf=4G,arch=x #c", {"memory": 3 * GIB}, "-pe smp 8 -l mf=384M,arch=x #c"),
        ("-pe smp 8 -l m_mem_free=32G", {"memory": 3 * GIB}, "-pe smp 8 -l m_mem_free=3G"),
        (
            "-pe openmp 8\n-l h_rss=4G,h_vmem=6G",
            {"cpus": 2, "memory": 3 * GIB},
            "-pe openmp 2\n-l h_rss=1536M,h_vmem=24G",
        ),
        ("-pe smp 2-8 -l h_rss=4G", {"memory": 3 * GIB}, "-pe smp 2-8 -l h_rss=1536M"),
        ("-pe smp 4- -l h_rss=4G", {"cpus": 2}, "-pe smp 2 -l h_rss=16G"),
        ("-pe mpi 8 -l h_rss=4G", {"cpus": 2, "memory": 3 * GIB}, "-pe mpi 8 -l h_rss=3G"),
        (
            "-pe smp 8 -l h_vmem=4G,s_vmem=3G",
            {"memory": 64 * GIB},
            "-pe smp 8 -l h_vmem=8G,s_vmem=6G",
        ),
        (
            "-pe smp 8 -l h_rt=7200,s_rt=1:55:",
            {"time": 600},
            "-pe smp 8 -l h_rt=00:15:00,s_rt=00:10:00",
        ),
        (
            "-pe smp 8 -soft -l h_rt=7200",
            {"time": 600},
            "-pe smp 8 -soft -l h_rt=7200\n-l h_rt=00:10:00",
        ),
        (
            "-l h_rt=9\n-clear -pe smp 8",
            {"time": 600},
            "-l h_rt=9\n-clear -pe smp 8\n-l h_rt=00:10:00",
        ),
        ("-pe smp 8 -l gpu=4", {"gpus": 1}, "-pe smp 8 -l gpu=1"),
    ],
)
def test_the_sites_own_names_are_kept(before, wishes, after):
    done = edit(qsub(before), nodes(gpus=4), **wishes)
    assert (done.script, done.warnings) == (qsub(after), [])


def test_a_directive_counts_anywhere_in_the_file_and_the_last_wins():
    script = qsub("-pe smp 8 -l h_rt=60", "a\n#$ -l h_rt=7200\n#$HOME/old")
    assert edit(script, limit=7200, time=600).script == script.replace("7200", "00:10:00")


@pytest.mark.parametrize(
    ("directives", "body", "wishes", "why"),
    [
        ("-pe smp 8 -l h_vmem=4G", "a", {"memory": GIB}, "address space"),
        ("-pe smp 8 -l mem=4G", "a", {"memory": GIB, "cpus": 2}, "by hand"),
        ("-pe compute 8 -l h_rss=4G", "a", {"cpus": 2}, "threads and not ranks"),
        ("-pe smp 8 -l h_rss=4G", "mpirun a", {"cpus": 2}, "Line 3"),
        ("-pe smp 8 -l h_rss=4G", "for n in $(seq $NSLOTS); do a & done", {"cpus": 2}, "Line 3"),
        ("-pe smp 8 -l h_rss=4G -binding linear:8", "a", {"cpus": 2}, "binds it"),
        ("-pe smp 8 -l h_rss=4G,scratch=9G", "a", {"cpus": 2}, "scratch may apply per slot"),
        ("-pe smp 8 -l h_rss=4G,exclusive", "a", {"cpus": 2, "memory": GIB}, "whole nodes"),
        ("-pe smp 4 -l h_rss=8G", "a", {"cpus": 2, "memory": GIB}, "not what the job ran with"),
    ],
)
def test_a_cut_that_could_break_the_job_is_not_made(directives, body, wishes, why):
    done = edit(qsub(directives, body), **wishes)
    assert (done.lines, why in done.remarks) == ([], True)


def test_slots_that_are_threads_are_cut():
    body = "export OMP_NUM_THREADS=$NSLOTS\nbwa mem -t $NSLOTS a"
    assert edit(qsub("-pe smp 8 -l mf=4G", body), cpus=4).script == qsub("-pe smp 4 -l mf=8G", body)


def test_without_a_script_the_jobs_own_resources_are_edited():
    request = {"-l": "h_rt=7200,m_mem_free=4G", "-pe": "smp 8"}
    done = edit(request=request, limit=7200, cpus=2, memory=3 * GIB, time=600)
    assert done.lines == [
        ("#$ -l m_mem_free=384M", "-l m_mem_free=4G"),
        ("#$ -l h_rt=00:10:00", "-l h_rt=7200"),
    ]
    assert done.memory.remark == "3 GiB over 8 slots is 384M for each."
    assert edit(cpus=2, memory=GIB, time=600).lines == [
        ("#$ -l h_rt=00:10:00", "any -l h_rt or s_rt")
    ]


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (qsub("-l h_vmem=4GB"), "line 2 .* '4GB' where a size"),
        (qsub("-cwd\n-pe smp"), "line 3 .* with its value"),
        (qsub("-pe smp $N"), "line 2 .* count of slots"),
        ("#!/bin/sh\n#SBATCH -c 8\n", "line 2 .* #SBATCH directive"),
    ],
)
def test_what_cannot_be_read_is_refused(script, said):
    with pytest.raises(UserError, match=said):
        edit(script)


def test_any_host_gets_its_wishes_and_keeps_its_address_space():
    def totals(script):
        slots = int(re.search(r"-pe \w+ (\d+)", script)[1])
        sizes = re.findall(r"=(\d+)([MG])", script)
        return slots, *(slots * int(n) * (MIB if unit == "M" else GIB) for n, unit in sizes)

    rng, changed = random.Random(15), 0
    for _ in range(300):
        name, resource = rng.choice(("smp", "mpi")), rng.choice(("m_mem_free", "h_rss", "mem_free"))
        listed = f"{resource}={rng.randint(1, 4)}G,h_vmem=5G"
        environment = f"{name} {rng.randint(1, 16)}"
        script = qsub(f"-pe {environment}\n-l {listed}")
        slots, memory, space = totals(script)
        shares, request = nodes(1, slots, memory), {"-l": listed, "-pe": environment}
        wishes = {"cpus": rng.randint(1, slots), "memory": rng.randint(1, 2 * memory)}
        done = edit(script, shares, request=request, **wishes)
        new_slots, new_memory, new_space = totals(done.script)
        assert new_slots == (slots if name == "mpi" else wishes["cpus"])
        assert (new_memory >= wishes["memory"], new_space >= space) == (True, True), done.script
        assert edit(done.script, shares, request=request, **wishes).script == done.script
        changed += done.script != script
    assert changed > 200
