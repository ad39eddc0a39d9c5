"""One round of the scheduler's commands."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from jobmeter.base.commands import CommandError, NotOffered, Runner, TimedOut
from jobmeter.base.errors import UserError
from jobmeter.base.health import Health
from jobmeter.cluster.catch_up import CatchUp
from jobmeter.cluster.detection import find_cluster_side
from jobmeter.cluster.job_events import JobEvents
from jobmeter.cluster.queue_limits import KnownLimits
from jobmeter.cluster.schema import ClusterSchema
from jobmeter.cluster.snapshot import Answer, AnySnapshot, Snapshot
from jobmeter.cluster.waiting_tasks import WaitingTasks
from jobmeter.model.queue import ClusterInventory, ClusterNode, QueuedJob
from jobmeter.schedulers.cluster_side import ClusterSide

log = logging.getLogger(__name__)

COLLECTORS = ("version", "jobs", "finished", "nodes", "health")


class Poller:
    """Asks the scheduler for a snapshot, and reports each outage once."""

    def __init__(
        self,
        runner: Runner,
        health: Health,
        scheduler: str | None,
        schemas: Sequence[ClusterSchema],
    ) -> None:
        self.side: ClusterSide | None = None
        self.runner = runner
        self.limits = KnownLimits()
        self.waiting = WaitingTasks()
        self._health = health
        self._scheduler = scheduler
        self._schemas = schemas
        self._events = JobEvents[QueuedJob](time.time())
        self._catch_up = CatchUp(time.time(), runner.timeout)
        self._offered: list[str] = []
        self._outages: dict[str, str] = {}
        health.declare(*COLLECTORS)

    def identify(self) -> str:
        """The scheduler's version. This also opens the connection that the rest will share."""
        if self.side:
            return self.side.version()
        self.side, version = find_cluster_side(self.runner, self._health, self._scheduler)
        return version

    def cluster_name(self) -> str:
        """Raises `CommandError` while the scheduler does not tell. Any thread may call it."""
        if not self.side:
            raise CommandError("the scheduler has not answered yet")
        return self.side.cluster_name()

    def is_controller(self, name: str | None, uid: int) -> bool:
        """Whether the scheduler runs as this user. Over SSH, its uid can be another's here."""
        account = self.side.controller_account() if self.side else None
        return account is not None and account[1] == uid and name in (None, account[0])

    def poll(self) -> AnySnapshot:
        snapshot: AnySnapshot = Snapshot(time.time(), self._events)
        version = self._ask(snapshot, "version", self.identify)
        if self.side and version:
            snapshot.scheduler, snapshot.version = self.side.name, version
            errors = self._health.errors()["jobs"]
            self._ask_the_rest(snapshot, self.side)
            snapshot.skipped_jobs = self._health.errors()["jobs"] > errors
            self._count_events(snapshot)
        else:
            for collector in (*COLLECTORS, *self._offered):
                snapshot.failures[collector] = snapshot.failures["version"]
            if snapshot.timed_out:
                snapshot.timed_out.update(snapshot.failures)
        snapshot.hides_jobs = self.side.hides_jobs() if self.side else None
        self._offered = list(snapshot.failures)
        return snapshot

    def _ask_the_rest(self, snapshot: AnySnapshot, side: ClusterSide) -> None:
        """Runs the other commands, all at once, so that those that hang cost one deadline."""
        with ThreadPoolExecutor(8) as pool:

            def ask(collector: str, question: Callable[[], Answer]) -> Callable[[], Answer | None]:
                return pool.submit(self._ask, snapshot, collector, question).result

            jobs = ask("jobs", side.jobs)
            finished = ask("finished", partial(self._catch_up.read, side.finished, snapshot.time))
            inventory = ask("nodes", partial(self._nodes, side))
            statistics = ask("health", side.statistics)
            answers = {
                query: ask(query.collector, partial(query.run, self.runner))
                for schema in self._schemas
                if schema.applies_to(side.name)
                for query in schema.queries
            }
            snapshot.answers = {query: answer() for query, answer in answers.items()}
            snapshot.jobs, snapshot.finished = jobs(), finished()
            snapshot.inventory, snapshot.statistics = inventory(), statistics()
        self.waiting.take(snapshot.jobs)
        snapshot.limits = self.limits.by_queue
        if snapshot.jobs:
            side.combine(snapshot.jobs, snapshot.inventory)

    def _nodes(self, side: ClusterSide) -> ClusterInventory[ClusterNode]:
        self.limits.refresh(side, inventory := side.nodes())
        return inventory

    def _ask(
        self, snapshot: AnySnapshot, collector: str, question: Callable[[], Answer]
    ) -> Answer | None:
        try:
            answer = question()
        except NotOffered as error:
            log.debug("%s", error)
            return None
        except Exception as error:
            if not isinstance(error, CommandError | UserError):
                log.exception("internal error in the collector %s", collector)
            cause = snapshot.failures[collector] = str(error) or repr(error)
            if isinstance(error, TimedOut):
                snapshot.timed_out.add(collector)
            began = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(snapshot.time))
            outage = self._outages.setdefault(
                collector, f"collector {collector} has been failing since {began}"
            )
            self._health.error(collector, outage, cause, once=True)
            return None
        if self._outages.pop(collector, None):
            log.info("collector %s works again", collector)
        snapshot.failures[collector] = ""
        return answer

    def _count_events(self, snapshot: AnySnapshot) -> None:
        now, events, catch_up = snapshot.time, self._events, self._catch_up
        events.record(now, snapshot.jobs, snapshot.finished, catch_up.reached)
        is_complete = snapshot.jobs is not None and snapshot.inventory is not None
        events.counters.keep(snapshot.queues(), now, is_complete)
        backlog = snapshot.statistics.families.get("backlog", {}) if snapshot.statistics else {}
        # A controller that does not answer may hold a backlog too.
        snapshot.records_lag = snapshot.jobs is None or bool(backlog.get("accounting"))
        if not snapshot.failures.get("finished"):
            since = catch_up.since
            catch_up.advance(now, snapshot.records_lag)
            snapshot.finished_span = (since, catch_up.since)
        events.forget(catch_up.since, now)
        catch_up.since = max(catch_up.since, events.counts_from)
