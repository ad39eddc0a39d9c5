"""The schedulers' submit sides, through which the report knows their syntax."""

from collections.abc import Mapping
from functools import cache

from jobmeter.schedulers.registry import all_schedulers
from jobmeter.schedulers.submit_side import SubmitSide


@cache
def submit_side(scheduler: str) -> SubmitSide:
    """By the `scheduler` label. A watched cgroup, which nobody submits, gets the defaults."""
    known = all_schedulers().get(scheduler)
    return (known and known.submit_side()) or SubmitSide()


def all_submit_sides() -> Mapping[str, SubmitSide]:
    return {name: submit_side(name) for name in all_schedulers()}
