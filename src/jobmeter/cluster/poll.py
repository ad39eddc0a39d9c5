"""One round of questions to the scheduler."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from jobmeter.base.commands import CommandError, NotOffered, Runner
from jobmeter.base.errors import UserError
from jobmeter.base.health import Health
from jobmeter.cluster.engines import find_engine
from jobmeter.cluster.ledger import Ledger
from jobmeter.cluster.tally import Tally, tally
from jobmeter.model.queue import ClusterInventory, QueuedJob, Statistics
from jobmeter.schedulers.cluster_side import ClusterSide
from jobmeter.schedulers.slurm.cluster import SlurmClusterSide
from jobmeter.schedulers.slurm.cluster.nodes import Layout

log = logging.getLogger(__name__)
Answer = TypeVar("Answer")

COLLECTORS = ("version", "jobs", "finished", "nodes", "health")
# An accounting backlog that never drains must not make every query longer than the last.
_MOST_HOLD_SECONDS = 3600


@dataclass
class Snapshot:
    """What one poll learned. A part is `None` if its command failed."""

    time: float
    ledger: Ledger
    scheduler: str = ""
    version: str = ""
    jobs: Sequence[QueuedJob] | None = None
    finished: Sequence[QueuedJob] | None = None
    inventory: ClusterInventory | None = None
    statistics: Statistics | None = None
    layouts: Mapping[str, Layout] | None = None
    fair_shares: Mapping[str, float] | None = None
    # Each collector that this site offers, with the cause if it failed.
    failures: dict[str, str] = field(default_factory=dict)

    @cached_property
    def tallies(self) -> list[Tally[QueuedJob]]:
        return tally(self.jobs or ())

    def queues(self) -> list[str]:
        named = {alike.example.queue for alike in self.tallies}
        return sorted(named.union(self.inventory.queues if self.inventory else ()))


class Poller:
    def __init__(
        self, runner: Runner, health: Health, scheduler: str | None, with_fair_shares: bool = False
    ) -> None:
        self.engine: ClusterSide | None = None
        self._runner = runner
        self._health = health
        self._scheduler = scheduler
        self._with_fair_shares = with_fair_shares
        self._ledger = Ledger(time.time())
        self._settled = time.time()
        self._offered: list[str] = []
        self._outages: dict[str, str] = {}
        health.declare(*COLLECTORS)

    def identify(self) -> str:
        """The scheduler's version. This also opens the connection that the rest will share."""
        if self.engine:
            return self.engine.version()
        self.engine, version = find_engine(self._runner, self._health, self._scheduler)
        return version

    def poll(self) -> Snapshot:
        snapshot = Snapshot(time.time(), self._ledger)
        version = self._ask(snapshot, "version", self.identify)
        if self.engine and version:
            snapshot.scheduler, snapshot.version = self.engine.name, version
            self._ask_the_rest(snapshot, self.engine)
            self._keep_books(snapshot)
        else:
            for collector in (*COLLECTORS, *self._offered):
                snapshot.failures[collector] = snapshot.failures["version"]
        self._offered = list(snapshot.failures)
        return snapshot

    def _ask_the_rest(self, snapshot: Snapshot, engine: ClusterSide) -> None:
        """All at once, so that a command that hangs delays the page by one deadline only."""
        since = self._ledger.since(snapshot.time)
        with ThreadPoolExecutor(8) as pool:

            def ask(collector: str, question: Callable[[], Answer]) -> Callable[[], Answer | None]:
                return pool.submit(self._ask, snapshot, collector, question).result

            jobs = ask("jobs", engine.jobs)
            finished = ask("finished", lambda: engine.finished(since))
            inventory = ask("nodes", engine.nodes)
            statistics = ask("health", engine.health)
            if isinstance(engine, SlurmClusterSide):
                layouts = ask("node_layouts", engine.layouts)
                if self._with_fair_shares:
                    snapshot.fair_shares = ask("fair_shares", engine.fair_shares)()
                snapshot.layouts = layouts()
            snapshot.jobs, snapshot.finished = jobs(), finished()
            snapshot.inventory, snapshot.statistics = inventory(), statistics()

    def _ask(
        self, snapshot: Snapshot, collector: str, question: Callable[[], Answer]
    ) -> Answer | None:
        try:
            answer = question()
        except NotOffered as error:
            log.debug("%s", error)
            return None
        except Exception as error:
            if not isinstance(error, CommandError | UserError):
                log.exception("the collector %s broke", collector)
            cause = snapshot.failures[collector] = str(error) or repr(error)
            # Health logs each subject once, which makes one line for each outage.
            began = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(snapshot.time))
            outage = self._outages.setdefault(collector, f"{collector} fails since {began}")
            self._health.error(collector, outage, cause)
            return None
        if self._outages.pop(collector, None):
            log.info("%s works again", collector)
        snapshot.failures[collector] = ""
        return answer

    def _keep_books(self, snapshot: Snapshot) -> None:
        now = snapshot.time
        self._ledger.declare(snapshot.queues())
        self._ledger.record(now, snapshot.jobs, snapshot.finished)
        if snapshot.jobs is None or snapshot.failures.get("finished"):
            return
        backlog = snapshot.statistics.families.get("backlog", {}) if snapshot.statistics else {}
        if not backlog.get("accounting") or now - self._settled > _MOST_HOLD_SECONDS:
            self._ledger.settle(now)
            self._settled = now
