"""What `jobmeter doctor --cluster` says about Slurm's settings."""

import time
from collections.abc import Iterator, Mapping

from jobmeter.base.commands import NotInstalled, NotOffered, Runner
from jobmeter.base.findings import Finding
from jobmeter.schedulers.slurm.cluster import sdiag
from jobmeter.schedulers.slurm.cluster.sacct import NO_ACCOUNTING

_MOST_CLOCK_SKEW_SECONDS = 60


def findings(runner: Runner, config: Mapping[str, str]) -> Iterator[Finding]:
    if not config:
        text = "`scontrol show config` fails, so PrivateData is unknown and jobs' owners are hidden"
        yield Finding("warn", text, "let this user run that command, or give --no-web.hide-owners")
    try:
        runner.text("sacct", "-n", "-X", "-S", "now", not_offered=NO_ACCOUNTING)
    except (NotOffered, NotInstalled):
        keeps = config.get("MinJobAge", "MinJobAge")
        yield Finding(
            "ok", f"no accounting: finished jobs come from squeue, which keeps them for {keeps}"
        )
    if (skew := _clock_skew(runner)) >= _MOST_CLOCK_SKEW_SECONDS:
        text = (
            f"the controller's clock differs from this host's by {skew:.0f}s, so the wait time of "
            "the oldest pending job is off by as much"
        )
        yield Finding("warn", text, "synchronise both clocks with NTP")


def _clock_skew(runner: Runner) -> float:
    """By how much the controller's time lies outside the time that it took to answer."""
    asked = time.time()
    theirs = sdiag.parse(runner.text("sdiag")).raw.get("sdiag output at")
    return max(asked - theirs, theirs - time.time(), 0) if theirs else 0
