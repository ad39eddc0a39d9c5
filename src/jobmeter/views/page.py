"""The agent's page at `/`: the node's jobs, and with `?job=ID` one job's report."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

from jobmeter.model.record import RunRecord
from jobmeter.views.gauges import node_gauges, node_summary
from jobmeter.views.html.plot import Curve, Plot
from jobmeter.views.html.render import ASSETS, LIVE_POLICY, render
from jobmeter.views.listing import ORDERS, JobChoice, is_named, is_task_of
from jobmeter.views.node_usage import NodeUsage, Timeline, from_json
from jobmeter.views.report.submit_sides import all_submit_sides
from jobmeter.web.messages import Request, Response

_ROWS = 50  # each is drawn at every refresh, on a CPU that belongs to jobs
_USUAL_ORDER = "id"  # in which rows stay in their places
_LATEST_POINTS = 6
_HEADERS = {"Content-Security-Policy": LIVE_POLICY, "Cache-Control": "no-store"}


@dataclass(frozen=True)
class LivePage:
    node: str
    jobs: Callable[[str | None], list[dict[str, Any]]]  # as `/api/v1/jobs`
    records: Callable[[str], Sequence[RunRecord]] = lambda jobid: ()

    def respond(self, request: Request) -> Response:
        query = {key: value.strip() for key, value in request.query.items()}
        if asset := ASSETS.get(query.get("asset", "")):
            response = Response(*asset)
        elif query.get("job"):
            response = self._job(query["job"])
        else:
            response = self._listing(self.jobs(None), query)
        return replace(response, headers={**_HEADERS, **response.headers})

    def _job(self, typed: str) -> Response:
        """It looks among this node's jobs alone, so that no visitor can have a command run."""
        if runs := self.jobs(typed):
            return _report([from_json(run, self.node, time.time()) for run in runs])
        jobs = self.jobs(None)
        named = {job["jobid"] for job in jobs if is_named(typed, job)}
        if len(named) == 1:  # to the address at which its record will be found, too
            return Response(b"", status=302, headers={"Location": _link(job=named.pop())})
        if not named and (usages := self._recorded(typed)):
            return _report(usages)
        if named or any(is_task_of(typed, job) for job in jobs):
            return self._listing(jobs, {"q": typed})
        return _html(render("no_job.html", live=True, node=self.node, typed=typed), 404)

    def _recorded(self, typed: str) -> list[NodeUsage]:
        from jobmeter.views.report.from_records import usage_of

        bare_ids = {side.bare_id(typed) for side in all_submit_sides().values()}
        for jobid in (typed, *sorted(bare_ids - {typed})):
            if records := [record for record in self.records(jobid) if is_named(typed, record)]:
                return [usage_of(self.node, [record], {}) for record in records]
        return []

    def _listing(self, jobs: Sequence[dict[str, Any]], query: Mapping[str, str]) -> Response:
        order = query.get("sort", "").lower()
        selection = JobChoice(
            order if order in ORDERS else _USUAL_ORDER, query.get("user", ""), query.get("q", "")
        )
        now = time.time()
        described = {from_json(_without_curves(job), self.node, now): job for job in jobs}
        chosen = selection.choose(described)
        pages = max(1, math.ceil(len(chosen) / _ROWS))
        number = next((n for n in range(1, pages + 1) if str(n) == query.get("page", "1")), pages)
        first = (number - 1) * _ROWS
        shown = [from_json(described[u], self.node, now) for u in chosen[first : first + _ROWS]]
        kept = {"user": selection.user, "q": selection.text}
        kept["sort"] = "" if selection.order == _USUAL_ORDER else selection.order
        page = render(
            "node.html",
            live=True,
            node=self.node,
            selection=selection,
            orders=ORDERS,
            kept=kept,
            link=lambda **changes: _link(**kept | changes),
            summary=node_summary(chosen or list(described)),
            tiles=node_gauges(chosen) if chosen else [],
            has_gpus=any(usage.gpu_count for usage in shown),
            rows=[(usage, *_sparks(usage)) for usage in shown],
            on_node=len(jobs),
            count=len(chosen),
            first=first,
            number=number,
            pages=pages,
        )
        return _html(page)


def _html(body: bytes, status: int = 200) -> Response:
    return Response(body, "text/html; charset=utf-8", status)


def _link(**query: object) -> str:
    return "?" + urlencode({key: value for key, value in query.items() if value})


def _report(usages: list[NodeUsage]) -> Response:
    from jobmeter.views.report import report_settings
    from jobmeter.views.report.as_html import as_html
    from jobmeter.views.report.recent import job_of

    return _html(as_html(job_of(usages), report_settings.of_this_host(), live=True))


def _without_curves(job: Mapping[str, Any]) -> dict[str, Any]:
    """Enough to sort it by, and to add it up."""
    history = {
        key: value[-_LATEST_POINTS:] if isinstance(value, list) else value
        for key, value in job["history"].items()
    }
    return {**job, "history": history}


def _sparks(usage: NodeUsage) -> tuple[Plot, Plot]:
    start, end = usage.seen - usage.history_span, usage.seen
    cpu = Curve(_halved(usage.cpu, lambda one, other: (one + other) / 2), "cpu", filled=True)
    memory = Curve(_halved(usage.memory, max), "memory", filled=True)
    return (
        Plot("Recent CPU use", start, end, [cpu], limit=usage.cpus),
        Plot("Recent memory use", start, end, [memory], limit=usage.memory_allocated),
    )


def _halved(points: Timeline, join: Callable[[float, float], float]) -> Timeline:
    odd = len(points) % 2
    pairs = zip(points[odd::2], points[odd + 1 :: 2], strict=True)
    return points[:odd] + [(at, join(one, other)) for (_, one), (at, other) in pairs]
