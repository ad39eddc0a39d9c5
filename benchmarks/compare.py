"""Runs other exporters beside jobmeter on the same real cgroups, and compares every series.

Run as root: python -m benchmarks.compare --help. The status is 1 if anything differs in a way that
its page, docs/admins/from-*.md, does not list.
"""

import argparse
import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.exporters import Exporter, password
from tests.support.fake_node.pbs import PROFESSIONAL, pbs_job_file
from tests.support.real_cgroups import JOINED, MOUNT, RealCgroups
from tests.support.sample_jobs import pbs_attributes

UNIFIED = (MOUNT / "cgroup.controllers").exists()
UID = 1
_ATTEMPTS = 5
_SLURM_SCOPE = "/system.slice/slurmstepd.scope"

Series = dict[tuple[str, frozenset[tuple[str, str]]], float]


@dataclass
class Node:
    root: Path
    top: str  # what the kernel's names for these cgroups begin with, as a peer sees them
    pbs_home: Path
    jobs: dict[str, str]  # each one's path, by its id

    def memory_stat(self, jobid: str, step: str, key: str) -> int:
        job = self.root / ("" if UNIFIED else "memory") / self.jobs[jobid]
        directory = job / f"step_{step}" if step else job
        return int(re.search(rf"^{key} (\d+)", (directory / "memory.stat").read_text(), re.M)[1])


class UnifiedCgroups(contextlib.AbstractContextManager):
    """A subtree of our own on cgroup v2."""

    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="jobmeter-", dir=MOUNT))
        self.root.chmod(0o755)

    def __exit__(self, *_: object) -> None:
        for directory, _, _ in os.walk(self.root, topdown=False):
            os.rmdir(directory)

    def make(self, path: str) -> None:
        (leaf := self.root / path).mkdir(parents=True)
        for parent in reversed([p for p in leaf.parents if p.is_relative_to(MOUNT)]):
            offered = (parent / "cgroup.controllers").read_text().split()
            (parent / "cgroup.subtree_control").write_text(" ".join(f"+{c}" for c in offered))


def _layouts() -> dict[str, tuple[str, str]]:
    """Each job's path, and the child in which its processes run."""
    if UNIFIED:
        return {
            "11": ("pbs_jobs.service/jobs/11.1", "1"),
            "12[2]": ("pbs_jobs.service/jobs/12.3", "1"),
            "21": ("slurmstepd.scope/job_21", "step_0/user/task_0"),
            "22": ("slurmstepd.scope/job_22", "step_batch/user/task_0"),
            "": (f"user-{UID}.slice", "session-1.scope"),
        }
    return {
        "11": ("pbs_jobs.service/jobid/11.srv", ""),
        "12[2]": ("pbs_jobs.service/jobid/12[2].srv", "1"),
        "21": (f"slurm/uid_{UID}/job_21", "step_0/task_0"),
        "22": (f"slurm/uid_{UID}/job_22", "step_batch/task_0"),
        "31": ("torque/31.srv", ""),
        "": (f"user.slice/user-{UID}.slice", ""),
    }


@contextlib.contextmanager
def frozen_node(kinds: str, charge_memory: bool) -> Iterator[Node]:
    """With the jobs whose paths match `kinds`, every other one with limits."""
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        cgroups = stack.enter_context(UnifiedCgroups() if UNIFIED else RealCgroups(scratch / "fs"))
        controllers = [""] if UNIFIED else [*JOINED, "blkio", *["memory"] * charge_memory]
        node = Node(cgroups.root, f"/{cgroups.root.name}" * UNIFIED, scratch / "pbs", {})
        (node.pbs_home / "mom_priv/jobs").mkdir(parents=True)
        layouts = [job for job in _layouts().items() if re.match(kinds, job[1][0])]
        for number, (jobid, (path, child)) in enumerate(layouts):
            node.jobs[jobid] = path
            cgroups.make(f"{path}/{child}")
            if number % 2 == 0:
                _set_limits(node, path)
            if path.startswith("pbs"):
                attributes = pbs_attributes(f"{jobid}.srv", socket.gethostname())
                attributes |= {"euser": "daemon", "run_count": number + 1}
                job_file = node.pbs_home / f"mom_priv/jobs/{jobid}.srv.JB"
                job_file.write_bytes(pbs_job_file(attributes, **PROFESSIONAL))
            leaves = [node.root / name / path / child / "cgroup.procs" for name in controllers]
            program = [sys.executable, "-IS", Path(__file__).with_name("frozen_job.py")]
            process = subprocess.Popen([*program, scratch, str(number % 3 + 1), str(UID), *leaves])
            stack.callback(process.wait)
            stack.callback(process.kill)
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]), "a job has failed"
        yield node


def slurm_node() -> Node:
    """With the jobs that this machine's slurmd runs."""
    top = MOUNT if UNIFIED else MOUNT / "memory"
    jobs = top.glob(f"{_SLURM_SCOPE[1:]}/job_*" if UNIFIED else "slurm/uid_*/job_*")
    paths = {job.name.removeprefix("job_"): str(job.relative_to(top)) for job in jobs}
    return Node(MOUNT, "", Path(os.devnull), paths)


def _set_limits(node: Node, path: str) -> None:
    limits = {"cpuset.cpus": "0", "pids.max": "64"}
    if UNIFIED:
        limits |= {"memory.max": "256M", "memory.swap.max": "64M"}
    else:
        limits |= {"memory.limit_in_bytes": "256M", "memory.memsw.limit_in_bytes": "320M"}
    for name, value in limits.items():
        directory = node.root / ("" if UNIFIED else name.partition(".")[0]) / path
        # On v1 a cpuset cannot be narrower than its children's.
        for file in sorted(directory.rglob(name), reverse=True):
            if file.parent == directory or (name == "cpuset.cpus" and not UNIFIED):
                file.write_text(value)


def correction(
    node: Node, name: str, jobid: str, step: str, theirs: float, ours: float
) -> str | None:
    """The documented reason why a value differs, if ours is what the documentation promises."""
    from_stat = {
        "pbs_cgroup_mem_file_mapped_bytes": "total_mapped_file",
        "pbs_cgroup_mem_shmem_bytes": "total_shmem",
        "pbs_cgroup_mem_pgfault_total": "total_pgfault",
        "pbs_cgroup_mem_pgmajfault_total": "total_pgmajfault",
        "cgroup_memory_shmem_bytes": "total_shmem",
    }
    if UNIFIED:
        from_stat = {"cgroup_memory_rss_bytes": "anon"}
    if name in from_stat and ours == node.memory_stat(jobid, step, from_stat[name]):
        return f"memory.stat's {from_stat[name]}"
    if re.fullmatch("pbs_cgroup_cpu_.*_seconds_total", name) and int(ours) == theirs:
        return "not cut to whole seconds"
    if name == "pbs_cgroup_cpus" and (theirs, ours) == (0, 3):
        return "the job's ncpus, where it has no cpuset"
    if name == "pbs_cgroup_pid_limit" and theirs > 1e18 and ours == 0:
        return "0 for no limit"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    if name == "cgroup_memory_total_bytes" and not 0 < theirs < 1e18 and ours == memory:
        return "the node's memory for no limit"
    is_steps_limit = step and not UNIFIED and name == "cgroup_memory_total_bytes" and theirs > 1e18
    if is_steps_limit and ours == node.memory_stat(jobid, step, "hierarchical_memory_limit"):
        return "its job's limit for a step that has none"
    return None


def read_page(exporter: Exporter) -> tuple[Series, dict[str, str]]:
    """Without the series in which a program describes itself."""
    text = exporter.get().decode()
    wanted = r"(?:pbs|cgroup)_(?!exporter_build_info)"
    lines = "\n".join(re.findall(rf"^{wanted}.*", text, re.M))
    samples = (s for family in text_string_to_metric_families(lines) for s in family.samples)
    series = {(s.name, frozenset(s.labels.items())): float(s.value) for s in samples}
    return series, dict(re.findall(rf"^# TYPE ({wanted}\w+) (\w+)$", text, re.M))


def differences(node: Node, peer: Exporter, ours: Exporter) -> tuple[Counter[str], list[str]]:
    """What is explained, and what is not."""
    (their_series, their_types), (our_series, our_types) = read_page(peer), read_page(ours)
    later, _ = read_page(peer)
    explained = Counter[str]()
    unexplained = [f"type: {item}" for item in their_types.items() ^ our_types.items()]
    jobids = {f"{node.top}/{path}": jobid for jobid, path in node.jobs.items()}
    for key in sorted(their_series.keys() | our_series.keys(), key=str):
        name, labels = key[0], dict(key[1])
        theirs, value = their_series.get(key), our_series.get(key)
        jobid = jobids.get(labels.get("cgroup"), labels.get("jobid"))
        if labels.get("task") and value is None:
            explained["no series for Slurm's tasks"] += 1
            continue
        if None in (theirs, value):
            reason = None
        elif abs(theirs - value) <= 1e-15 * abs(theirs):
            explained["equal"] += 1
            continue
        elif min(span := (theirs, later.get(key, theirs))) <= value <= max(span):
            explained["between"] += 1
            continue
        else:
            reason = correction(node, name, jobid, labels.get("step", ""), theirs, value)
        if reason:
            explained[f"{name}: {reason}"] += 1
        else:
            unexplained.append(f"{name}{labels}: theirs {theirs}, ours {value}")
    return explained, unexplained + ["the peer served no job"] * (not explained)


def compare(node: Node, title: str, peer: list[str], ours: list[str]) -> bool:
    with contextlib.ExitStack() as stack:
        # Only a caller that logs in is told programs' names.
        flag, headers = password(stack.enter_context(tempfile.TemporaryDirectory()))
        theirs = stack.enter_context(Exporter(peer))
        our_own = stack.enter_context(Exporter([*ours, flag], headers))
        # The kernel goes on settling a stopped job's accounts for a few seconds.
        for _ in range(_ATTEMPTS):
            explained, unexplained = differences(node, theirs, our_own)
            if not unexplained:
                break
            time.sleep(2)
    print(f"{title}: {explained.pop('equal', 0)} series equal")
    if moving := explained.pop("between", 0):
        print(f"  moving ({moving}): ours lies between its values before and after")
    for reason, count in explained.items():
        print(f"  documented ({count}): {reason}")
    for difference in unexplained:
        print(f"  DIFFERS: {difference}")
    return not unexplained


def _command(name: str) -> list[str]:
    return [sys.executable, "-c", f"from jobmeter.cli.main import {name}; exit({name}())"]


def with_pbs_exporter(node: Node, binary: str) -> Iterator[bool]:
    for collector in ("--job.enabled", "--no-job.enabled"):
        flags = [f"--cgroup.root={node.root}", f"--job.pbs_home={node.pbs_home}", collector]
        title = f"pbs_exporter {collector}"
        yield compare(node, title, [binary, *flags], [*_command("pbs_exporter"), *flags])


def with_cgroup_exporter(node: Node, binary: str) -> Iterator[bool]:
    # On v2 that program takes its names from /proc, so it must be given the real root.
    root = MOUNT if UNIFIED else node.root
    trees = [f"{node.top}/slurmstepd.scope", f"{node.top}/user-{UID}.slice"]
    trees = trees if UNIFIED else ["/slurm", "/user.slice,/torque"]
    for path in ["/slurm"] if node.root == MOUNT else trees:
        flags = [f"--path.cgroup.root={root}", f"--config.paths={path}", "--collect.proc"]
        title = f"cgroup_exporter --config.paths={path}"
        yield compare(node, title, [binary, *flags], [*_command("cgroup_exporter"), *flags])


def with_jobstats(node: Node, binary: str) -> Iterator[bool]:
    scope = _SLURM_SCOPE if node.root == MOUNT else "/slurmstepd.scope"
    for depth in ("--no-collect.fullslurm", "--collect.fullslurm"):
        flags = [f"--path.cgroup.root={node.root}", f"--path.slurmstepd.scope={scope}"]
        flags += ["--collect.username", depth]
        ours = [*_command("cgroup_exporter"), "--metrics.schema=jobstats", *flags]
        yield compare(node, f"Jobstats' cgroup_exporter {depth}", [binary, *flags], ours)


PEERS: dict[str, tuple[Callable[[Node, str], Iterator[bool]], str]] = {
    "pbs_exporter": (with_pbs_exporter, "pbs"),
    "cgroup_exporter": (with_cgroup_exporter, "slurm|torque|user"),
    "jobstats": (with_jobstats, "slurm"),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    for name in PEERS:
        parser.add_argument(f"--{name}", metavar="PATH", help="that program, to compare with")
    parser.add_argument(
        "--charge-memory",
        action="store_true",
        help="move the jobs out of this shell's memory cgroup, so that their memory files show "
        "use. Needed on cgroup v2; meant for a machine that you can throw away",
    )
    parser.add_argument(
        "--slurm-jobs",
        action="store_true",
        help="make no cgroups, and compare on the jobs that Slurm runs here, which should be idle",
    )
    flags = parser.parse_args()
    if not (chosen := [name for name in PEERS if getattr(flags, name)]):
        parser.error("give the path of at least one program")
    if flags.slurm_jobs and flags.pbs_exporter:
        parser.error("pbs_exporter does not see Slurm's jobs")
    if os.geteuid() or (UNIFIED and not (flags.charge_memory or flags.slurm_jobs)):
        parser.error("this needs root, and on cgroup v2 --charge-memory")
    results = []
    for name in chosen:
        run, kinds = PEERS[name]
        if flags.slurm_jobs:
            results += run(slurm_node(), getattr(flags, name))
            continue
        with frozen_node(kinds, flags.charge_memory) as node:
            results += run(node, getattr(flags, name))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
