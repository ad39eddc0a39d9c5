"""Jobs from the history: the scheduler's verdict on each run, and the nodes' records."""

import dataclasses
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from jobmeter.base.errors import UserError
from jobmeter.model.history_api import ARRAY_PATH, JOB_PATH, NAME_PATH
from jobmeter.model.request import QueueLimits
from jobmeter.model.verdict import Verdict
from jobmeter.views import formatting
from jobmeter.views.history_client import HistoryClient
from jobmeter.views.report.from_records import usage_of
from jobmeter.views.report.ids import checked_id
from jobmeter.views.report.job import ReportedJob, same_owner
from jobmeter.views.report.judged_run import JudgedRun
from jobmeter.views.report.siblings import ReportedSiblings

_VERDICT_KEYS = {field.name for field in dataclasses.fields(Verdict)}
_ID_LIFE_SECONDS = 7 * 86400  # no id is given out again so soon after its job's end


def load(
    typed: str, history: HistoryClient, cluster: str | None, at: float | None
) -> ReportedJob | ReportedSiblings:
    """The whole of an array, if `typed` names one. A task comes with its array's advice."""
    typed = checked_id(typed)
    with _understood(history):
        if array := _get(history, ARRAY_PATH, id=typed, cluster=cluster, at=at):
            return siblings_of(history, array, is_array=True)
        if answer := _get(history, JOB_PATH, id=typed, cluster=cluster, at=at):
            job = job_of(answer)
            if "array_id" in answer["runs"][-1]["verdict"]:
                _join_array(job, history)
            return job
    scope = f" of cluster {cluster}" if cluster else ""
    scope += f" from before {formatting.date(at)}" if at is not None else ""
    raise UserError(
        formatting.printable(
            f"no job {typed}{scope} among those that {history.url} shows you; "
            "a job appears there soon after it has started"
        )
    )


def load_name(
    name: str, history: HistoryClient, since: float, **scope: str | float | None
) -> ReportedSiblings | None:
    """`scope` has the route's `user`, `cluster` and `until`."""
    with _understood(history):
        if not (told := _get(history, NAME_PATH, name=name, since=since, **scope)):
            return None
        return dataclasses.replace(siblings_of(history, told, is_array=False), since=since)


@contextmanager
def _understood(history: HistoryClient) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError):
        raise UserError(f"{history.url} did not answer as a jobmeter history does") from None


def _get(history: HistoryClient, path: str, /, **query: object) -> Mapping[str, Any] | None:
    status, answer = history.get(path, {k: v for k, v in query.items() if v is not None})
    return answer if status == 200 else None


def siblings_of(
    history: HistoryClient, told: Mapping[str, Any], is_array: bool
) -> ReportedSiblings:
    group = ReportedSiblings(told, is_array)
    answers = [
        _get(history, JOB_PATH, id=each["id"], at=each["at"], cluster=told["cluster"])
        for each in told["deciders"]
    ]
    if jobs := [job_of(answer) for answer in answers if answer]:
        group.model = jobs[0]
        group.model.siblings = jobs[1:]
        gone = (
            ""
            if all(answers)
            else "One of the runs has just been removed from the history, so nothing is lowered."
        )
        group.model.doubt, group.model.caveats = group.doubt() or gone, list(group.caveats())
    return group


def _join_array(task: ReportedJob, history: HistoryClient) -> None:
    """All tasks share one request, so that of one must not be cut to its own need."""
    array_id, at = task.labels["array_id"], task.runs[-1].end + _ID_LIFE_SECONDS
    try:
        told = _get(history, ARRAY_PATH, id=array_id, cluster=task.cluster, at=at)
        model = siblings_of(history, told, is_array=True).model if told else None
    except UserError as error:
        task.notes.append(f"Its array could not be read: {error}.")
        model = None
    if not model or not same_owner(model.labels, task.labels):
        task.doubt = "What the other tasks of its array need is not known, so nothing is lowered."
        return
    others = [model, *(model.siblings or ())]
    task.siblings = [job for job in others if job.labels["jobid"] != task.labels["jobid"]]
    task.doubt = model.doubt
    task.caveats = [f"This is for every task of array {array_id}.", *model.caveats]


def job_of(answer: Mapping[str, Any]) -> ReportedJob:
    """Reads an answer of the job's route."""
    job = ReportedJob([_run(run, answer["time"]) for run in answer["runs"]], answer["cluster"])
    job.limits = QueueLimits.from_json(answer.get("limits", {}))
    if "earlier_job_at" in answer:
        before = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(answer["earlier_job_at"]))
        job.notes.append(f"This id was also used earlier. For that job, add --at={before}.")
    return job


def _run(told: Mapping[str, Any], now: float) -> JudgedRun:
    verdict = Verdict(**{k: v for k, v in told["verdict"].items() if k in _VERDICT_KEYS})
    usages = [usage_of(node["node"], node["records"], node["figures"]) for node in told["nodes"]]
    seen = {usage.node for usage in usages}
    missing = [name for name in verdict.nodes if name not in seen]
    run = JudgedRun(usages, missing, knows_node_order=True, verdict=verdict, now=now)
    run.adopt_schedulers_times()
    return run
