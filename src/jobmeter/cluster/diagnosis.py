"""What `jobmeter doctor --cluster` says: one real poll, and what would fix each failure."""

from __future__ import annotations

import argparse
import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from jobmeter.base.commands import CommandError, NotInstalled, Runner
from jobmeter.base.errors import UserError
from jobmeter.base.findings import Finding
from jobmeter.base.health import Health
from jobmeter.base.text import counted
from jobmeter.cluster import settings

if TYPE_CHECKING:
    from jobmeter.cluster.schema import ClusterSchema
    from jobmeter.cluster.snapshot import AnySnapshot


def add_flags(parser: argparse.ArgumentParser) -> None:
    settings.add_flags(parser)
    settings.add_agent_port(parser)
    settings.add_history_flags(parser)


class Examination:
    """One poll, which also runs the commands that `schemas` add."""

    def __init__(
        self,
        flags: argparse.Namespace,
        schemas: Sequence[ClusterSchema],
        adding_to_agents: Callable[[str], str],
    ) -> None:
        """`adding_to_agents` gives the command that adds a flag to an agent."""
        self.scheduler_hides_jobs = False  # known after `findings`
        self._flags = flags
        self._schemas = schemas
        self._adding_to_agents = adding_to_agents

    def findings(self) -> Iterator[Finding]:
        try:
            with contextlib.closing(settings.open_runner(self._flags)) as runner:
                yield from self._examine(runner)
        except UserError as error:
            yield Finding("fail", str(error))

    def _examine(self, runner: Runner) -> Iterator[Finding]:
        # Only now, so that `doctor` on a node does not load prometheus-client.
        from jobmeter.cluster.collecting import diagnosis
        from jobmeter.cluster.poll import Poller

        flags, health = self._flags, Health()
        poller = Poller(runner, health, flags.cluster_scheduler, self._schemas)
        try:
            poller.identify()
        except NotInstalled as error:
            fix = "put the scheduler's commands on the PATH, or name a host that has them"
            yield Finding("fail", str(error), f"{fix}: --cluster.ssh=USER@HOST")
            return
        except CommandError as error:
            yield Finding("fail", str(error), _fix_for(error, flags))
            return
        # The findings say what the poll would log.
        logging.getLogger("jobmeter.base.health").setLevel(logging.ERROR)
        snapshot = poller.poll()
        self.scheduler_hides_jobs = snapshot.hides_jobs is not False
        yield Finding("ok", f"{snapshot.scheduler} {snapshot.version} on {runner.place}")
        yield from _answers(snapshot, health)
        assert poller.side
        if "finished" not in snapshot.failures:
            text = (
                "the scheduler keeps no list of finished jobs that jobmeter can read, so none are "
                "counted"
            )
            yield Finding("warn", text, poller.side.finished_jobs_fix)
        if snapshot.jobs is not None:
            with contextlib.suppress(CommandError):
                yield from poller.side.findings()
        if flags.history:
            yield from diagnosis.of_history(flags, poller.cluster_name)
        if snapshot.inventory and snapshot.hides_jobs:
            hiding = self._adding_to_agents("--web.hide-owners")
            yield from diagnosis.of_owners(flags, snapshot.inventory, hiding)
        if snapshot.inventory and flags.history:
            yield from diagnosis.of_records(flags, snapshot.inventory)


def _fix_for(error: CommandError, flags: argparse.Namespace) -> str:
    """For a scheduler that cannot be identified. A command that gave a status was reached."""
    if flags.cluster_ssh and error.status is None:
        return f"make `ssh {flags.cluster_ssh} true` work for this user with no prompt"
    if flags.cluster_scheduler:
        return ""
    return "make that command work for this user, or name the scheduler with --cluster.scheduler"


def _answers(snapshot: AnySnapshot, health: Health) -> Iterator[Finding]:
    if snapshot.jobs is not None:
        waiting = sum(job.tasks for job in snapshot.jobs if job.state == "pending")
        running = sum(job.state == "running" for job in snapshot.jobs)
        yield Finding("ok", f"jobs: {waiting} pending, {running} running")
    if snapshot.inventory:
        nodes, queues = len(snapshot.inventory.present()), len(snapshot.inventory.queues)
        yield Finding("ok" if nodes else "warn", f"nodes: {nodes}, in {counted(queues, 'queue')}")
    for collector, cause in snapshot.failures.items():
        if cause:
            fix = "raise --cluster.timeout" if collector in snapshot.timed_out else ""
            vital = collector in ("version", "jobs", "nodes")
            yield Finding("fail" if vital else "warn", f"{collector}: {cause}", fix)
        elif skipped := health.errors().get(collector):
            yield Finding("warn", f"{collector}: {skipped} records could not be read")
    if snapshot.statistics and snapshot.statistics.families.get("scheduling") == {"": 0}:
        yield Finding("warn", "scheduling is off, so no job starts")
