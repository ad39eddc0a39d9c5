"""How a set of series joins cluster mode: the native one, or those of a tool that we replace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from jobmeter.cluster.page_writer import PageWriter
from jobmeter.cluster.snapshot import AnySnapshot, Query

Renderer = Callable[[PageWriter, AnySnapshot], None]


@dataclass(frozen=True)
class ExtraPage:
    """Series with a route of their own."""

    path: str
    render: Renderer
    # It answers 503 while all of these fail.
    collectors: Sequence[str]
    # The flag without which it answers 404, if that was not given.
    missing_flag: str = ""


@dataclass(frozen=True)
class ClusterSchema:
    """What it adds to `/metrics`, to the routes and to each poll."""

    render: Renderer | None = None
    pages: Sequence[ExtraPage] = ()
    queries: Sequence[Query[Any]] = ()
    # If it names one, it is given only that scheduler's snapshots.
    scheduler: str | None = None

    def applies_to(self, scheduler: str) -> bool:
        return self.scheduler in (None, scheduler)
