"""Edits of a request, by sbatch(1) and by the way in which sbatch reads a script."""

import argparse
import random
import shlex

import pytest

from jobmeter.base.errors import UserError
from jobmeter.model.request import NodeShare
from jobmeter.schedulers.slurm import SCHEDULER
from tests.support import request_edits
from tests.support.request_edits import GIB, MIB, nodes

ANY_MEMORY = "any --mem, --mem-per-cpu or --mem-per-gpu"
UNEVEN = [NodeShare("a", 7, 7, 0, 28 * GIB), NodeShare("b", 3, 3, 0, 12 * GIB)]


def sbatch(directives, body="./work"):
    return request_edits.script_of("#SBATCH", directives, body)


def edit(*arguments, **named):
    return request_edits.edit(SCHEDULER, *arguments, **named)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "--cpus-per-task=8\n--mem=32G\n--time=1-0",
            "--cpus-per-task=2\n--mem=3G\n--time=00:30:00",
        ),
        ("-c8 --mem 32768 -t1440  # why", "-c2 --mem 3G -t00:30:00  # why"),
        ("-Hc\t8 --mem='32gb' -t \"24:00:00\"#x", "-Hc\t2 --mem='3G' -t \"00:30:00\"#x"),
        ("--cpus-per-t=8 --mem=32G --time 1440", "--cpus-per-t=2 --mem=3G --time 00:30:00"),
        (
            "-c 4 --mem=1G -t 5\n-c 8 --mem=32G -t 1-0",
            "-c 4 --mem=1G -t 5\n-c 2 --mem=3G -t 00:30:00",
        ),
        (
            "-c\n8 --comment '--mem=1G -t 5'",
            "-c\n2 --comment '--mem=1G -t 5'\n--mem=3G\n--time=00:30:00",
        ),
        (
            "--x11 --site-flag on -c 8 -J -t",
            "--x11 --site-flag on -c 2 -J -t\n--mem=3G\n--time=00:30:00",
        ),
        ("-c 8 --mem-per-cpu=4G -t 1-0", "-c 2 --mem-per-cpu=1536M -t 00:30:00"),
        ("-c 8 --mem=0 --mincpus=8 -t 1-0", "-c 2 --mem=3G --mincpus=2 -t 00:30:00"),
        ("--mincpus=8 --mem=32G -t 1-0", "--mincpus=2 --mem=3G -t 00:30:00"),
    ],
)
def test_each_spelling_is_changed_where_it_stands(before, after):
    done = edit(sbatch(before), limit=86400, cpus=2, memory=3 * GIB, time=1800)
    assert (done.script, done.warnings) == (sbatch(after), [])


def test_each_line_says_what_it_replaces_and_how_it_comes_about():
    done = edit(sbatch("-c 8\n--mem-per-cpu=4G"), limit=3600, memory=3 * GIB, time=600)
    assert done.lines == [
        ("#SBATCH --mem-per-cpu=384M", "--mem-per-cpu=4G"),
        ("#SBATCH --time=00:10:00", ""),
    ]
    assert done.memory.remark == "3 GiB over 8 CPUs is 384M for each."


@pytest.mark.parametrize(
    ("before", "shares", "wish", "after"),
    [
        ("-c 8 --mem-per-cpu=4G", nodes(), 2, "-c 2 --mem-per-cpu=16G"),
        ("-c 8\n--mem-per-cpu=4G\n-J a", nodes(), 3, "-c 3\n-J a\n--mem=32G"),
        ("-c 8", nodes(), 2, "-c 2\n--mem=32G"),
        ("-N1 -n4 -c4 --mem=32G", nodes(cpus=16), 5, "-N1 -n4 -c2 --mem=32G"),
        ("-n4 -c4 --mem=32G", nodes(cpus=16), 1, "-n4 -c1 --mem=32G\n--nodes=1"),
        ("-n4 -c4 --mem=32G", nodes(2), 4, "-n4 -c2 --mem=32G\n--nodes=2\n--ntasks-per-node=2"),
        ("-N2 -c8 --mem=32G", nodes(2), [1, 3], "-N2 -c3 --mem=32G"),
        ("-N1 -n2 -c8 --mem=32G", nodes(cpus=16, cores=8), 6, "-N1 -n2 -c4 --mem=32G"),
        (
            "-c8 --hint=nomultithread --mem-per-cpu=4G",
            nodes(cpus=16, cores=8),
            4,
            "-c2 --hint=nomultithread --mem-per-cpu=16G",
        ),
        ("-G2 --cpus-per-gpu=4 --mem=32G", nodes(gpus=2), 3, "-G2 --cpus-per-gpu=2 --mem=32G"),
    ],
)
def test_fewer_cpus_keep_the_tasks_the_nodes_and_the_memory(before, shares, wish, after):
    done = edit(sbatch(before), shares, cpus=wish)
    assert (done.script, done.warnings) == (sbatch(after), [])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("--gres=tmp:9G,gpu:a100:4 -c8 --mem=32G", "--gres=tmp:9G,gpu:a100:1 -c8 --mem=32G"),
        ("--gpus=4 -c8 --mem-per-gpu=8G", "--gpus=1 -c8 --mem-per-gpu=32G"),
        ("--gpus-per-node v100:4 -c8", "--gpus-per-node v100:1 -c8\n--mem=32G"),
        ("-N1 -n2 -c4 --gpus-per-task=2 --mem=32G", "-N1 -n2 -c4 --gpus-per-task=1 --mem=32G"),
        ("-G4 --cpus-per-gpu=2 --mem=32G", "-G1 --cpus-per-gpu=8 --mem=32G"),
    ],
)
def test_fewer_gpus_keep_their_type_and_all_else(before, after):
    done = edit(sbatch(before), nodes(gpus=4), gpus=1)
    assert (done.script, done.warnings) == (sbatch(after), [])


def test_the_last_gpu_goes_only_where_no_partition_can_insist_on_it():
    done = edit(sbatch("--gres=gpu:1\n-c8 --gres gpu:4 --mem=32G"), nodes(gpus=4), gpus=0)
    assert (done.script, done.lines) == (sbatch("-c8  --mem=32G"), [("", "--gres gpu:4")])
    done = edit(sbatch("-p gpu -c8 --gres=gpu:4 --mem=32G"), nodes(gpus=4), gpus=0)
    assert (done.gpus.amounts, done.lines[0][0]) == ([1], "#SBATCH --gres=gpu:1")


@pytest.mark.parametrize(
    ("directives", "body", "wishes", "why"),
    [
        ("-n8", "srun a", {"cpus": 2}, "only with fewer tasks"),
        ("--exclusive", "a", {"cpus": 2, "memory": GIB}, "whole nodes"),
        ("-N1 --ntasks-per-socket=2 -c2", "a", {"cpus": 2}, "--ntasks-per-socket=2"),
        ("-c8", "srun -c 8 a", {"cpus": 2}, "Line 3 of the script gives a step 8"),
        ("-c8", "srun --mpi pmix \\\n -c$N a", {"cpus": 2}, "Line 3"),
        ("-c8", "srun -c2 a &\nsrun -c2 b &\nwait", {"cpus": 2}, "Line 3"),
        ("-c8", "srun -n8 -c1 a", {"cpus": 2}, "more tasks"),
        ("-c8", "srun --mem-per-cpu=1G a", {"cpus": 2, "memory": GIB}, "Line 3"),
        ("-c8", "mpirun -np $SLURM_CPUS_PER_TASK a", {"cpus": 2}, "Line 3"),
        ("-c8", "mpiexec -n 8 a", {"cpus": 2}, "Line 3"),
        ("-c8", "a -j $((SLURM_CPUS_PER_TASK - 2))", {"cpus": 2}, "Line 3"),
        ("-c8", "export SRUN_CPUS_PER_TASK=8\nsrun a", {"cpus": 2}, "Line 3"),
        ("-c8", 'O="--cpus-per-task=8"\nsrun $O a', {"cpus": 2}, "Line 3"),
        ("-c8", "taskset -c 7 a", {"cpus": 2}, "Line 3"),
        ("--mincpus=8", "mpirun a", {"cpus": 2}, "a rank on each CPU"),
        ("-c8", "srun --mem=32G a", {"memory": GIB}, "gives a step 32 GiB"),
        ("-c8", "java -Xmx${SLURM_MEM_PER_NODE}m a", {"memory": GIB}, "Line 3"),
        ("-c8 --mem=0", "a", {"memory": 64 * GIB}, "all of a node's memory"),
        ("-c8", "srun -t 50 a", {"time": 600}, "a longer time"),
        ("-c8", "a --until $SLURM_JOB_END_TIME", {"time": 600}, "time limit"),
        ("-c8 -G4", "srun --gpus=4 a", {"gpus": 1}, "Line 3"),
        ("-c8 -G4", "torchrun --nproc_per_node=4 a", {"gpus": 1}, "Line 3"),
        ("-c2 -G4 --ntasks-per-gpu=1", "srun a", {"gpus": 1}, "fewer tasks"),
        ("-c8 --gres=gpu:a:2,gpu:b:2", "a", {"gpus": 1}, "several ways"),
    ],
)
def test_a_cut_that_could_break_the_job_is_not_made(directives, body, wishes, why):
    script = sbatch(directives, body)
    done = edit(script, nodes(gpus=4 * ("gpus" in wishes)), limit=3600, **wishes)
    assert (done.script, done.lines, done.warnings) == (script, [], [])
    assert all(getattr(done, name).amounts is None for name in wishes)
    assert why in done.remarks


@pytest.mark.parametrize(
    "body",
    [
        "export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK\nsrun a",
        'export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK\nsrun -c "$SLURM_CPUS_PER_TASK" a',
        "srun python -c 'print(1)' -n 100 --mem=64G > log 2>&1 && b",
        "# srun -c 8 a\necho $SLURM_MEM_PER_NODE\nmpirun -np $SLURM_NTASKS a # taskset 3",
    ],
)
def test_what_only_follows_the_request_stops_no_cut(body):
    done = edit(sbatch("-c8 --mem=32G", body), cpus=2, memory=GIB)
    assert done.script == sbatch("-c2 --mem=1G", body)


def test_a_step_keeps_what_it_needs():
    body = "srun -c4 --mem=2G a"
    done = edit(sbatch("-c8 --mem=32G", body), cpus=2, memory=GIB)
    assert done.script == sbatch("-c4 --mem=2G", body)
    body = "srun -n1 a"  # has the memory of one CPU
    done = edit(sbatch("-N1 -n8 --mem-per-cpu=4G", body), memory=3 * GIB)
    assert done.script == sbatch("-N1 -n8 --mem-per-cpu=3G", body)


def test_steps_that_run_side_by_side_are_not_each_given_all_the_memory():
    body = "for n in 1 2; do srun --exact -n4 a & done; wait"
    done = edit(sbatch("-N1 -n8", body), memory=2 * GIB)
    assert done.script == sbatch("-N1 -n8\n--mem-per-cpu=512M", body)


def test_memory_that_rounding_would_take_past_the_node_is_asked_for_the_node():
    done = edit(sbatch("-c3\n--mem-per-cpu=1G"), nodes(1, 3, 3 * GIB), memory=4 * GIB, most=4 * GIB)
    assert done.script == sbatch("-c3\n--mem=4G")


def test_tasks_that_may_be_spread_otherwise_get_what_any_spread_needs():
    done = edit(sbatch("-n10 --mem-per-cpu=4G"), UNEVEN, cpus=[2, 2], memory=[2 * GIB, GIB])
    assert done.script == sbatch("-n10 --mem-per-cpu=2G")
    assert edit(sbatch("-n10 --mem-per-cpu=4G"), UNEVEN, memory=[9 * GIB, GIB]).lines == []
    by_node = [NodeShare("a", 7, 7, 0, 8 * GIB), NodeShare("b", 3, 3, 0, 8 * GIB)]
    done = edit(sbatch("-n10 --mem=8G"), by_node, memory=[2 * GIB, GIB])
    assert done.script == sbatch("-n10 --mem=3G")


@pytest.mark.parametrize(
    ("before", "limit", "after"),
    [
        ("-t 600 --time-min=120", 7200, "-t 00:30:00 --time-min=00:30:00"),
        ("-t 600 --time-min=10", 36000, "-t 00:30:00 --time-min=10"),
        ("-t 600 --signal=B:USR1@300", 36000, "-t 00:36:00 --signal=B:USR1@300"),
        ("-t 35 --signal=USR1@300", 2100, "-t 35 --signal=USR1@300"),
        ("-t UNLIMITED", None, "-t 00:30:00"),
        ("-t 2", 3600, "-t 00:30:00"),  # it was extended
        ("-t 100", 900, "-t 100"),  # its limit was cut, and it ran out
    ],
)
def test_time(before, limit, after):
    assert edit(sbatch(before), nodes(cpus=1), limit=limit, time=1800).script == sbatch(after)


def test_a_directive_after_the_first_command_counts_for_nothing():
    script = "#!/bin/sh\n\n#SBATCH -c8\n# a\nset -e\n#SBATCH --mem=1G\n"
    done = edit(script, memory=3 * GIB)
    assert done.script == script.replace("-c8\n", "-c8\n#SBATCH --mem=3G\n")
    assert "ignores line 6" in done.warnings[0]


def test_pbs_lines_overrule_sbatchs_own():
    script = sbatch("-c8 -t 5", "#PBS -l walltime=10:00:00,mem=32gb\na")
    done = edit(script, limit=36000, memory=3 * GIB, time=1800)
    assert done.script == script.replace("10:00:00,mem=32gb", "00:30:00,mem=3gb")
    ignoring = sbatch("-c8 --ignore-pbs", "#PBS -l mem=1gb\na")
    assert edit(ignoring, memory=3 * GIB).lines == [("#SBATCH --mem=3G", "")]


def test_a_heterogeneous_jobs_component_is_edited_alone_but_for_its_time():
    script = sbatch("-c1 --mem=1G -t 60\nhetjob\n-c8 --mem=32G")
    done = edit(script, limit=3600, display_id="40+1", cpus=2, memory=GIB, time=600)
    assert done.script == sbatch("-c1 --mem=1G -t 00:10:00\nhetjob\n-c2 --mem=1G")
    assert edit(script, display_id="41", memory=GIB).lines == []
    inheriting = sbatch("-c8 --mem=32G\nhetjob\n-c1")
    assert edit(inheriting, display_id="40+0", memory=GIB).lines == []


@pytest.mark.parametrize(
    ("directives", "known", "said"),
    [
        ("-c2", {}, "asks for 2 CPUs, but the job had 8"),
        ("-N2 -c8", {}, "asks for 2 nodes, but the job had 1"),
        ("-n2 -c4", {"tasks": 4}, "asks for 2 tasks, but the job had 4"),
        ("-n2 -c4", {"request": {"cpus-per-task": "2"}}, "4 CPUs for each task"),
    ],
)
def test_another_jobs_script_is_never_lowered(directives, known, said):
    script = sbatch(f"{directives} --mem=32G -t 60")
    done = edit(script, limit=3600, cpus=1, memory=GIB, time=600, **known)
    assert done.script == script
    assert said in done.warnings[0]
    raised = edit(script, limit=3600, memory=64 * GIB, time=7200, **known)
    assert raised.script == sbatch(f"{directives} --mem=64G -t 02:00:00")


def test_a_partition_of_whole_nodes_is_no_disagreement():
    done = edit(sbatch("-c2 -t 60"), limit=3600, request={"cpus-per-task": "2"}, cpus=1, time=600)
    assert (done.script, done.warnings) == (sbatch("-c2 -t 00:10:00"), [])


def test_memory_from_the_command_line_is_warned_of():
    done = edit(sbatch("-c8 --mem=8G"), memory=GIB)
    assert done.script == sbatch("-c8 --mem=1G")
    assert "--mem=8G, but the job had 32 GiB" in done.warnings[0]
    assert edit(sbatch("-c8 --mem=100G"), memory=64 * GIB).lines == []


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (sbatch("-c8\n--mem=1.5G"), "line 3 .* '1.5G' where a size"),
        (sbatch("--mem = 4G"), "line 2 .* '4G' where an option"),
        (sbatch("-t $LIMIT"), "line 2 .* where a time"),
        (sbatch("-J 'a"), "line 2 .* unmatched '"),
        (sbatch("\u2013mem=4G"), "line 2 .* where an option"),
        (sbatch("--cpus=4"), "line 2 .* ambiguous"),
        (sbatch("--mem=4G\n--mem-per-cpu=1G"), "line 3 .* sbatch refuses"),
        ("#!/bin/sh\n#PBS -l select=1\n", "line 2 .* #PBS directive"),
        ("#!/bin/sh\n\n#$ -pe smp 2\n", "line 3 .* directive"),
        ("\x7fELF\n\0", "line 2 .* binary"),
        ("\n", "empty"),
        pytest.param(sbatch("-J a\n" * 70_000), "past 262144 characters", id="huge"),
    ],
)
def test_what_cannot_be_read_is_refused(script, said):
    with pytest.raises(UserError, match=said):
        edit(script)


def test_every_other_byte_is_kept_but_for_dos_line_ends():
    script = "#!/bin/sh\n#SBATCH -c8 -J \udce9\t \n\x0c\n\u2028 caf\u00e9 '\r'"
    expected = script.replace("\t \n", "\t \n#SBATCH --mem=1G\n")
    assert edit(script, memory=GIB).script == expected
    assert edit(script.replace("\n", "\r\n"), memory=GIB).script == expected
    assert edit("#!/bin/sh", nodes(cpus=1), memory=GIB).script == "#!/bin/sh\n#SBATCH --mem=1G"


def test_with_squeues_copy_the_form_of_the_request_is_kept():
    request = {"NumTasks": "2", "NTPerNode": "2", "cpus-per-task": "4", "MinMemory": "4096M"}
    request["tres-per-node"] = "gres/gpu:a100:4"
    done = edit(None, nodes(gpus=4), request=request, gpus=2, cpus=4, memory=2 * GIB)
    assert set(done.lines) == {
        ("#SBATCH --gres=gpu:a100:2", "any --gres or --gpus-per-node"),
        ("#SBATCH --nodes=1", "any --nodes"),
        ("#SBATCH --cpus-per-task=2", "any --cpus-per-task or --cpus-per-gpu"),
        ("#SBATCH --mem-per-cpu=512M", "--mem-per-cpu=4G"),
    }


@pytest.mark.parametrize("gpus", [1, 4, 8])
def test_memory_that_may_be_counted_by_the_gpu_is_not_taken_for_another_form(gpus):
    request = {"NumTasks": "1", "cpus-per-task": "8", "MinMemory": f"{32768 // gpus}M"}
    assert edit(None, nodes(gpus=gpus), request=request, memory=2 * GIB).lines == [
        ("#SBATCH --mem=2G", "any --mem, --mem-per-cpu or --mem-per-gpu")
    ]


def test_gpus_that_may_decide_the_tasks_need_the_script():
    request = {"NumTasks": "4", "cpus-per-task": "2", "tres-per-job": "gres:gpu:4"}
    done = edit(None, nodes(gpus=4), request=request, gpus=1)
    assert (done.lines, "--script" in done.gpus.remark) == ([], True)


def test_with_only_the_shares_a_line_names_all_that_it_may_clash_with():
    done = edit(None, nodes(gpus=2), gpus=1, cpus=2, memory=GIB, time=600)
    assert done.lines == [
        ("#SBATCH --mem=1G", ANY_MEMORY),
        ("#SBATCH --time=00:10:00", "any --time or --time-min"),
    ]
    assert "by hand" in done.cpus.remark and "by hand" in done.gpus.remark
    assert edit(None, tasks=1, cpus=2).lines == [
        ("#SBATCH --cpus-per-task=2", "any --cpus-per-task or --cpus-per-gpu"),
        ("#SBATCH --mem=32G", ANY_MEMORY),
    ]
    assert edit(None, nodes(cores=4), tasks=1, cpus=4).cpus.amounts == [4]
    assert edit(None, nodes(cores=4), tasks=1, cpus=6).lines == []  # may mean six cores
    assert edit(None, nodes(64), memory=GIB).lines == []


def allocated(script, spread):
    """What sbatch(1) says that the script gets, where Slurm is free to use `spread` nodes."""
    parser = argparse.ArgumentParser()
    for names in ("-N --nodes", "-n --ntasks", "--ntasks-per-node", "-c --cpus-per-task"):
        parser.add_argument(*names.split(), type=int)
    for name in ("--gpus-per-node", "--cpus-per-gpu"):
        parser.add_argument(name, type=int)
    memory = parser.add_mutually_exclusive_group()
    for name in ("--mem", "--mem-per-cpu", "--mem-per-gpu"):
        memory.add_argument(name, type=lambda s: int(s[:-1]) * {"M": MIB, "G": GIB}[s[-1]])
    lines = (line[7:] for line in script.splitlines() if line.startswith("#SBATCH"))
    o = parser.parse_args([word for line in lines for word in shlex.split(line, comments=True)])
    count = o.nodes or spread
    tasks, gpus = o.ntasks or (o.ntasks_per_node or 1) * count, o.gpus_per_node or 0
    cpus = gpus * o.cpus_per_gpu if o.cpus_per_gpu else tasks // count * (o.cpus_per_task or 1)
    size = o.mem or gpus * (o.mem_per_gpu or 0) or cpus * (o.mem_per_cpu or 2 * GIB)
    return tasks, nodes(count, cpus, size, gpus)


def test_any_script_keeps_its_tasks_and_nodes_and_gets_its_wishes():
    rng, changed = random.Random(15), 0
    for _ in range(400):
        count, each, gpus = rng.choice((1, 1, 2, 3)), rng.choice((1, 2, 4)), rng.choice((0, 0, 4))
        tasks = [f"-n {count * each}", f"-N{count} --ntasks-per-node={each}"]
        cpus = [f"-c {rng.randint(1, 9)}", *[f"--cpus-per-gpu={rng.randint(1, 5)}"] * bool(gpus)]
        memory = ["", "--mem=24G", "--mem-per-cpu 1000M", *["--mem-per-gpu=5G"] * bool(gpus)]
        words = [*map(rng.choice, (tasks, cpus, memory)), f"--gpus-per-node={gpus}" * bool(gpus)]
        rng.shuffle(words)
        script = sbatch(rng.choice((" ", "\n", " # x\n")).join(words), "srun a")
        total, shares = allocated(script, count)
        had = shares[0]
        wishes = {
            "gpus": [rng.randint(min(gpus, 1), gpus) for _ in shares],
            "cpus": [rng.randint(1, had.cpus) for _ in shares],
            "memory": [rng.randint(1, 3 * had.memory // 2) for _ in shares],
        }
        wishes = {name: wish for name, wish in wishes.items() if rng.random() < 0.7}
        done = edit(script, shares, tasks=total, **wishes)
        assert done.warnings == [], script
        # Given the chance, Slurm would now pack it on one node.
        new_total, new = allocated(done.script, count if done.script == script else 1)
        assert (new_total, len(new)) == (total, count), (script, done.script)
        for name in ("gpus", "cpus", "memory"):
            granted = name in wishes and getattr(done, name).amounts
            least = max(wishes[name]) if granted else getattr(had, name)
            assert getattr(new[0], name) >= least, (script, wishes, done.script)
        assert new[0].cpus >= each
        assert edit(done.script, shares, tasks=total, **wishes).script == done.script
        changed += done.script != script
    assert changed > 250
