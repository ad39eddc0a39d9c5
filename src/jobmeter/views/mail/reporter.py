"""From the end that a mail tells of to the report on that very job."""

import math
import shlex
import time
from collections.abc import Mapping, Sequence
from email.message import MIMEPart
from email.policy import default
from typing import Any, NamedTuple

from jobmeter.base.errors import UserError
from jobmeter.model.history_api import ARRAY_PATH, JOB_PATH
from jobmeter.model.queue import INTERRUPTIONS
from jobmeter.model.verdict import LIVE_STATES
from jobmeter.schedulers.delivery_side import Ending
from jobmeter.views.client import Unreachable
from jobmeter.views.history_client import HistoryClient
from jobmeter.views.html.render import render
from jobmeter.views.report import from_history, siblings_forms, siblings_summary
from jobmeter.views.report.as_text import as_text
from jobmeter.views.report.job import ReportedJob
from jobmeter.views.report.report_settings import ReportSettings
from jobmeter.views.report.summary import summarize

# A job that ended longer before its mail is another with the same id. Staging out can take hours.
_MOST_SECONDS_BEFORE = 6 * 3600
_SEVEN_BIT = default.clone(cte_type="7bit")

_Told = Mapping[str, Any]


class NotYet(UserError):
    """The history may know more after its next poll."""


class _Forms(NamedTuple):
    text: str
    html: bytes


class Reporter:
    def __init__(self, histories: Sequence[HistoryClient], settings: ReportSettings) -> None:
        """A further history is asked once the one before it has refused us."""
        self._histories = list(histories)
        self._settings = settings

    def content(self, ending: Ending, body: str, can_wait: bool) -> bytes:
        """A MIME entity with the scheduler's text and the report, or none if the job never ran.

        Raises `NotYet` and `UserError`. Unless `can_wait`, it does without the records still due.
        """
        body = body.strip("\n")
        make = self._of_array if ending.is_array else self._of_job
        if not (forms := make(ending, body, can_wait)):
            return b""
        part = MIMEPart(_SEVEN_BIT)
        text = f"{body}\n\n{forms.text}" if body else forms.text
        part.set_content(text, cte="quoted-printable")
        part.add_alternative(forms.html.decode(), subtype="html", cte="quoted-printable")
        return part.as_bytes()

    def _ask(self, path: str, job: str) -> _Told:
        try:
            status, answer = self._histories[0].get(path, {"id": job})
        except UserError as error:
            if isinstance(error, Unreachable) or not self._histories[1:]:
                raise
            del self._histories[0]
            return self._ask(path, job)
        if status != 200:
            raise NotYet(f"{self._histories[0].url} has no job {job} that this user may see")
        told: _Told = answer
        return told

    def _of_job(self, ending: Ending, body: str, can_wait: bool) -> _Forms | None:
        answer = self._ask(JOB_PATH, ending.job)
        # A job that is requeued can run again before we ask.
        runs = [r for r in answer["runs"] if r["verdict"].get("run", 0) <= (ending.run or math.inf)]
        if not (runs and _is_meant(runs[-1]["verdict"], len(runs), ending, can_wait)):
            raise NotYet(f"the history does not have the end of job {ending.job}")
        if can_wait and not _has_all_records(runs[-1]):
            raise NotYet(f"the history lacks records of job {ending.job}")
        runs[-1] = {**runs[-1], "verdict": _concluded(runs[-1]["verdict"], ending)}
        job = from_history.job_of({**answer, "runs": runs})
        if not job.runs[-1].has_started:
            return None
        html = _page(ending, body, summarize(job, self._settings), job)
        return _Forms(as_text(job, self._settings), html)

    def _of_array(self, ending: Ending, body: str, can_wait: bool) -> _Forms:
        behind = NotYet(f"the history does not have the end of array {ending.job}")
        if can_wait and ending.task_count is None:
            raise behind  # only time tells that no task is missing
        told = self._ask(ARRAY_PATH, ending.job)
        kinds, end = told["kinds"], told["end_time_seconds"] or 0
        if kinds.get("live") or told.get("waiting"):
            raise behind
        if not (_agrees(told, ending, "user") and _is_recent(end)):
            raise behind
        lacks_tasks = sum(told["states"].values()) < (ending.task_count or 0)
        if can_wait and (lacks_tasks or kinds.get("unmeasured")):
            raise behind
        array = from_history.siblings_of(self._histories[0], told, is_array=True)
        if lacks_tasks and array.model:
            array.model.doubt = "The history does not have every task, so nothing is lowered."
        summary = siblings_summary.summarize(array, self._settings)
        return _Forms(siblings_forms.as_text(array, self._settings), _page(ending, body, summary))


def _page(ending: Ending, body: str, summary: object, job: ReportedJob | None = None) -> bytes:
    typed, labels = shlex.quote(ending.job), siblings_summary.BIN_LABELS
    return render("mail.html", body=body, typed=typed, summary=summary, job=job, labels=labels)


def _agrees(told: _Told, ending: Ending, *keys: str) -> bool:
    pairs = ((told.get(key), getattr(ending, key)) for key in keys)
    return all(ours == theirs for ours, theirs in pairs if None not in (ours, theirs))


def _is_recent(end_time: float) -> bool:
    return end_time > time.time() - _MOST_SECONDS_BEFORE


def _is_meant(verdict: _Told, place: int, ending: Ending, can_wait: bool) -> bool:
    """Whether it is the run that has ended, and either it or the mail says how."""
    if not _agrees(verdict, ending, "user", "uid", "run"):
        return False
    if not _is_recent(verdict.get("end_time", time.time())):
        return False
    if verdict["state"] not in (*LIVE_STATES, "requeued", *INTERRUPTIONS):
        return True
    if ending.state:
        return bool(verdict.get("run", place) == (ending.run or 1))
    return verdict["state"] in INTERRUPTIONS and not can_wait  # another run may have followed


def _has_all_records(run: _Told) -> bool:
    over = (n["node"] for n in run["nodes"] if "read_time_seconds" not in n["records"][-1])
    return set(run["verdict"].get("nodes", ())) <= set(over)


def _concluded(verdict: _Told, ending: Ending) -> _Told:
    """The mail comes before cluster mode's next poll."""
    if ending.state is None:
        return verdict
    told = {"exit_code": ending.exit_code, "run_seconds": ending.run_seconds}
    if "start_time" not in verdict:
        told = {}
    return {"end_time": time.time(), **told, **verdict, "state": ending.state}
