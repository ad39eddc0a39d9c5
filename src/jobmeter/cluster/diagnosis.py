"""What `jobmeter doctor --cluster` says: one real poll, and what would mend each failure."""

import argparse
import contextlib
import logging
import re
import time
from collections.abc import Iterator

from jobmeter.base.commands import CommandError, NotInstalled, NotOffered, Runner
from jobmeter.base.errors import UserError
from jobmeter.base.findings import Finding
from jobmeter.base.health import Health
from jobmeter.cluster import settings
from jobmeter.cluster.poll import Poller, Snapshot
from jobmeter.schedulers.pbs.cluster.replies import entries

add_flags = settings.add_flags

_NO_HISTORY_FIXES = {
    "pbs": "qmgr -c 'set server job_history_enable = True'",
    "gridengine": "run the commands on a host that has $SGE_ROOT/$SGE_CELL/common/accounting",
}
_MOST_CLOCK_SKEW_SECONDS = 60


def findings(flags: argparse.Namespace) -> Iterator[Finding]:
    try:
        with contextlib.closing(settings.open_runner(flags)) as runner:
            yield from _examine(runner, flags)
    except UserError as error:
        yield Finding("fail", str(error))


def _examine(runner: Runner, flags: argparse.Namespace) -> Iterator[Finding]:
    health = Health()
    poller = Poller(runner, health, flags.cluster_scheduler)
    try:
        poller.identify()
    except NotInstalled as error:
        fix = "put the scheduler's commands on the PATH, or name a host that has them"
        yield Finding("fail", str(error), f"{fix}: --cluster.ssh=USER@HOST")
        return
    except CommandError as error:
        fix = f"make `ssh {flags.cluster_ssh} true` work for this user with no prompt"
        yield Finding("fail", str(error), fix if flags.cluster_ssh else "")
        return
    # The findings say what the poll would log.
    logging.getLogger("jobmeter.base.health").setLevel(logging.ERROR)
    snapshot = poller.poll()
    yield Finding("ok", f"{snapshot.scheduler} {snapshot.version} on {runner.place}")
    yield from _answers(snapshot, health)
    if snapshot.jobs is not None:
        with contextlib.suppress(CommandError):
            if snapshot.scheduler == "slurm":
                yield from _slurm_settings(runner, snapshot)
            elif snapshot.scheduler == "pbs":
                yield from _pbs_settings(runner)
            elif snapshot.scheduler == "gridengine":
                yield from _gridengine_settings(runner)


def _answers(snapshot: Snapshot, health: Health) -> Iterator[Finding]:
    if snapshot.jobs is not None:
        waiting = sum(job.tasks for job in snapshot.jobs if job.state == "pending")
        running = sum(job.state == "running" for job in snapshot.jobs)
        yield Finding("ok", f"jobs: {waiting} pending, {running} running")
    if snapshot.inventory:
        nodes, queues = len(snapshot.inventory.present()), len(snapshot.inventory.queues)
        yield Finding("ok" if nodes else "warn", f"nodes: {nodes}, in {queues} queues")
    for collector, cause in snapshot.failures.items():
        if cause:
            fix = "raise --cluster.timeout" if "no whole answer" in cause else ""
            vital = collector in ("version", "jobs", "nodes")
            yield Finding("fail" if vital else "warn", f"{collector}: {cause}", fix)
        elif skipped := health.errors().get(collector):
            yield Finding("warn", f"{collector}: {skipped} records could not be read")
    if snapshot.statistics and snapshot.statistics.families.get("scheduling") == {"": 0}:
        yield Finding("warn", "scheduling is off, so no job starts")
    if "finished" not in snapshot.failures:
        text = "the scheduler keeps no finished jobs that we can read, so none are counted"
        yield Finding("warn", text, _NO_HISTORY_FIXES.get(snapshot.scheduler, ""))


def _slurm_settings(runner: Runner, snapshot: Snapshot) -> Iterator[Finding]:
    config = dict(re.findall(r"^(\w+) += (.*)$", runner.text("scontrol", "show", "config"), re.M))
    if hidden := {"jobs", "nodes", "partitions"} & set(config.get("PrivateData", "").split(",")):
        yield Finding(
            "warn",
            f"PrivateData hides {' and '.join(sorted(hidden))} from users who are not operators",
            "sacctmgr modify user USER set AdminLevel=Operator, for the user who runs the commands",
        )
    try:
        runner.text("sacct", "-n", "-X", "-S", "now", not_offered="accounting storage is disabled")
    except (NotOffered, NotInstalled):
        keeps = config.get("MinJobAge", "MinJobAge")
        yield Finding(
            "ok", f"no accounting: finished jobs come from squeue, which keeps them {keeps}"
        )
    if (now := getattr(snapshot.statistics, "figures", {}).get("sdiag output at")) and not (
        snapshot.time - _MOST_CLOCK_SKEW_SECONDS < now < time.time() + _MOST_CLOCK_SKEW_SECONDS
    ):
        skew = abs(now - snapshot.time)
        text = (
            f"the controller's clock is {skew:.0f}s from ours, and the oldest wait is off by that"
        )
        yield Finding("warn", text, "keep both hosts on NTP")


def _pbs_settings(runner: Runner) -> Iterator[Finding]:
    for server in entries(runner.chunks("qstat", "-Bf", "-F", "json")):
        if server.get("query_other_jobs") != "True":
            yield Finding(
                "warn",
                "the server hides other users' jobs from users who are not operators",
                "qmgr -c 'set server query_other_jobs = True'",
            )


def _gridengine_settings(runner: Runner) -> Iterator[Finding]:
    if not re.search(r"^schedd_job_info +true", runner.text("qconf", "-ssconf"), re.M | re.I):
        yield Finding(
            "warn",
            "the scheduler does not say why jobs wait, so most have the reason `other`",
            "qconf -msconf, and set schedd_job_info to true, which costs qmaster memory",
        )
