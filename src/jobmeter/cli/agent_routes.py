"""The agent's routes, and what each caller sees on them."""

import json
from collections.abc import Callable, Iterator
from functools import partial

from jobmeter.agent import Agent
from jobmeter.base.errors import UserError
from jobmeter.model.owners import (
    OWNERS_HEADER,
    page_without_owners,
    page_without_programs,
    without_owner,
)
from jobmeter.model.record import RECORDS_PATH, Censor, RunRecord, without_programs
from jobmeter.state.record_log import encode
from jobmeter.state.route import RecordsRoute
from jobmeter.views.page_process import PageProcess
from jobmeter.web.messages import METRICS_TYPE, Handler, Request, Response


class AgentRoutes:
    def __init__(
        self,
        agent: Agent,
        hides_owners: bool | None = None,
        demands_login: Callable[[], bool] = lambda: False,
    ) -> None:
        """Where `hides_owners` is `None`, it follows the scheduler."""
        self._agent = agent
        self._chosen = hides_owners
        self._demands_login = demands_login
        self._renderer = PageProcess(agent.node.hostname)
        self._records = RecordsRoute(agent.state, agent.node.health) if agent.state else None

    def all(self) -> dict[str, Handler]:
        routes: dict[str, Handler] = {
            "/metrics": self._metrics,
            "/healthz": self._healthz,
            "/api/v1/jobs": self._jobs,
            "/": self._page,
        }
        return routes | ({RECORDS_PATH: self._stored} if self._records else {})

    @property
    def _hides_owners(self) -> bool:
        return self._agent.scheduler_hides_jobs if self._chosen is None else self._chosen

    def _hides_owners_from(self, request: Request) -> bool:
        return self._hides_owners and not request.caller.may_see_hidden_owners

    def _censor(self, request: Request) -> Censor | None:
        if self._hides_owners_from(request):
            return lambda job: without_owner(without_programs(job))
        return None if request.caller.is_authenticated else without_programs

    def _metrics(self, request: Request) -> Response:
        page: bytes | bytearray = self._agent.metrics(is_scrape="peek" not in request.query)
        if not request.caller.is_authenticated:
            page = page_without_programs(page)
        is_hidden = self._hides_owners_from(request)
        return Response(page_without_owners(page) if is_hidden else page, METRICS_TYPE)

    def _healthz(self, request: Request) -> Response:
        if stalled := self._agent.stalled():
            return Response(f"stalled: {', '.join(stalled)}".encode(), status=503)
        is_public = not (self._hides_owners or self._demands_login())
        return Response(b"OK", headers={OWNERS_HEADER: "public" if is_public else "hidden"})

    def _visible_jobs(self, request: Request, jobid: str | None) -> Iterator[RunRecord]:
        found = self._agent.each_job(jobid)
        return map(censor, found) if (censor := self._censor(request)) else found

    def _jobs(self, request: Request) -> Response:
        jobs = self._visible_jobs(request, request.query.get("jobid"))
        return Response(b"[%s]" % b",".join(map(encode, jobs)), "application/json")

    def _page(self, request: Request) -> Response:
        jobs, records = partial(self._visible_jobs, request), partial(self._final_records, request)
        return self._renderer.respond(request, jobs=jobs, records=records)

    def _final_records(self, request: Request, jobid: str) -> list[RunRecord]:
        if not self._records:
            return []
        answer = json.loads(self._records.of_job(jobid, (), self._censor(request)))
        return list(answer["records"])

    def _stored(self, request: Request) -> Response:
        keeper, records = self._agent.state, self._records
        assert keeper and records
        try:
            if (jobid := request.query.get("jobid")) is None:
                body = records.after(request.query.get("after", ""), self._censor(request))
            else:
                unfinished = list(map(keeper.record_of, self._agent.unfinished_runs(jobid)))
                body = records.of_job(jobid, unfinished, self._censor(request))
        except (UserError, OSError) as error:
            status = 400 if isinstance(error, UserError) else 503
            return Response(f"{error}\n".encode(), status=status)
        return Response(body, "application/json")
