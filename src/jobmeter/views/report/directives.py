"""A request as lines of a job script, in each scheduler's own syntax."""

from jobmeter.model.request import ResourceRequest
from jobmeter.schedulers.registry import all_schedulers


def directives(request: ResourceRequest, scheduler: str) -> list[str]:
    """None for a watched cgroup, which nobody submits."""
    known = all_schedulers().get(scheduler)
    side = known.submit_side() if known else None
    return list(side.directives(request)) if side else []
