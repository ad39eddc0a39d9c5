"""The agent's page at `/`: the node's jobs, and with `?job=ID` one job's report."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from jobmeter.base.text import natural
from jobmeter.views.gauges import node_gauges, node_summary
from jobmeter.views.html.plot import Curve, Plot
from jobmeter.views.html.render import POLICY, render
from jobmeter.views.node_usage import NodeUsage, from_json
from jobmeter.web.server import Request, Response

_MOST_ROWS = 100  # each is drawn every two seconds, on a CPU that belongs to jobs
_HEADERS = {"Content-Security-Policy": POLICY, "Cache-Control": "no-store"}


def respond(
    request: Request, node: str, jobs: Callable[[str | None], list[dict[str, Any]]]
) -> Response:
    jobid, user = request.query.get("job") or None, request.query.get("user")
    shares = [from_json(job, node, time.time()) for job in jobs(jobid)]
    status = 200
    if jobid and shares:
        from jobmeter.views.report.as_html import as_html
        from jobmeter.views.report.recent import job_of

        body = as_html(job_of(shares), live=True)
    elif jobid:
        status, body = 404, _node_page(node, [], None, f"Job {jobid} is not on this node now.")
    else:
        body = _node_page(node, [s for s in shares if user in (None, s.user)], user)
    return Response(body, "text/html; charset=utf-8", status, _HEADERS)


def _node_page(
    node: str, shares: Sequence[NodeUsage], user: str | None, problem: str = ""
) -> bytes:
    ordered = sorted(shares, key=lambda share: (not share.running, natural(share.jobid)))
    return render(
        "node.html",
        live=True,
        node=node,
        user=user,
        problem=problem,
        summary="" if problem else node_summary(shares),
        tiles=node_gauges(shares) if shares else [],
        has_gpus=any(share.gpus for share in shares),
        rows=[(share, *_sparks(share)) for share in ordered[:_MOST_ROWS]],
        left_out=len(ordered[_MOST_ROWS:]),
    )


def _sparks(share: NodeUsage) -> tuple[Plot, Plot]:
    start, end = share.seen - share.history_span, share.seen
    cpu, memory = Curve(share.cpu, "cpu", filled=True), Curve(share.memory, "memory", filled=True)
    return (
        Plot("Recent CPU use", start, end, [cpu], limit=share.cpus),
        Plot("Recent memory use", start, end, [memory], limit=share.memory_allocated),
    )
