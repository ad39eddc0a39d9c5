"""Reads what the driver, the schedulers and a site's hook have written, each with a deadline."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from jobmeter.base.deadline import DeadlineRunner
from jobmeter.collectors.gpu import mapping_reader
from jobmeter.collectors.gpu.assignment import Assignment
from jobmeter.collectors.gpu.nvidia.driver import GPUS, Driver, DriverReader
from jobmeter.jobs.job import Job
from jobmeter.model.gpu_names import Claim
from jobmeter.model.gpus import Card
from jobmeter.model.node import Node
from jobmeter.schedulers.pbs import gpus as pbs
from jobmeter.schedulers.slurm import gpus as slurm

T = TypeVar("T")

_TIMEOUT, _ONE_SHOT_TIMEOUT = 2.0, 30.0
_SOONEST, _LATEST = 0.25, 10


def stamp(job: Job) -> object:
    """Differs whenever the job's scheduler may have something new to say."""
    return [job.facts.details.get(name) for name in (*slurm.VARIABLES, *pbs.VARIABLES)]


class Sources:
    """What does not answer leaves its last answer standing."""

    def __init__(self, node: Node, mapping: Path | None, once: bool) -> None:
        self.driver = Driver()
        self._node = node
        self._mapping = mapping
        self._timeout = _ONE_SHOT_TIMEOUT if once else _TIMEOUT
        self._listing: mapping_reader.Listing = {}
        self._errands = DeadlineRunner()
        self._driver_reader = DriverReader(node)
        self._slurm = slurm.SlurmSource(node)
        self._pbs = pbs.PbsSource(node)
        self._failing: set[str] = set()

    def attempt(self, topic: str, subject: object, call: Callable[[], T]) -> T | None:
        """None if the call failed or hangs, which shows in the agent's own series."""
        answer, source = None, "dcgm_mapping" if topic in ("read", "write") else "gpu"
        try:
            answer = self._errands.run(topic, call, self._timeout)
            self._failing.discard(topic)
        except OSError as error:
            self._node.health.error(source, subject, error.strerror or error)
            self._failing.add(topic)
        own = {"read", "write"} if source == "dcgm_mapping" else {"driver", "schedulers"}
        self._node.health.report(source, not self._failing & own)
        return answer

    def close(self) -> None:
        self._errands.close()

    def forget_configuration(self) -> None:
        self._slurm.forget()
        self._pbs.forget()

    def read_driver(self) -> None:
        driver = self.attempt("driver", self._node.proc / GPUS, self._driver_reader.read)
        self.driver = driver or self.driver

    def read_mapping(self) -> bool:
        """Whether it has changed."""
        before = self._listing
        if self._mapping:
            read = partial(mapping_reader.read, self._mapping, self._node.health)
            listing = self.attempt("read", self._mapping, read)
            self._listing = before if listing is None else listing
        return self._listing != before

    def listed(self, job: Job) -> Claim | None:
        names = self._listing.get(job.jobid)
        return Claim(f"the files in {self._mapping}", tuple(names)) if names else None

    def ask(self, holdings: Sequence[Assignment], cards: Sequence[Card]) -> list[float]:
        """Bring what the schedulers have told up to date. Returns when to ask about each again."""
        answers = self.attempt(
            "schedulers",
            "the scheduler's GPU files",
            lambda: [self._claims(holding.job, cards) for holding in holdings],
        )
        if answers is None:
            return [time.monotonic() + _TIMEOUT] * len(holdings)
        for holding, claims in zip(holdings, answers, strict=True):
            # The files go before the job does, and those that are left say no less than before.
            if claims and not set(claims) < set(holding.told):
                holding.told = claims
        if any(name.kind == "cap" for claims in answers for c in claims for name in c.names):
            self.attempt("driver", "the driver's MIG table", self._driver_reader.read_caps)
        return list(map(_next_time, holdings))

    def _claims(self, job: Job, cards: Sequence[Card]) -> list[Claim]:
        try:
            if job.scheduler == "slurm":
                return self._slurm.claims(job.facts, cards)
            if job.scheduler == "pbs":
                return self._pbs.claims(job.jobid, job.facts.details)
        except (OSError, ValueError) as error:
            self._node.health.error("gpu", f"job {job.jobid}", error)
        return []


def _next_time(holding: Assignment) -> float:
    """PBS's hook writes some time after it has made the cgroup, and again if a job is resized."""
    job, now = holding.job, time.monotonic()
    if job.scheduler != "pbs" or not job.live:
        return math.inf
    # On a common beat, so that many jobs cost one wake-up.
    beat = now + _LATEST - now % _LATEST
    if holding.told or job.found_time is None:
        return beat
    return min(now + max(_SOONEST, (now - job.found_at) / 8), beat)
