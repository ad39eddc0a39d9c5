"""`jobmeter report`: what a job, an array or the jobs of a name used, and what to request."""

import argparse
import sys
import time
from datetime import datetime
from functools import partial
from pathlib import Path

from jobmeter.base.errors import UserError
from jobmeter.base.flags import positive_duration, timeout
from jobmeter.cli import dates, job_script, questions, sources
from jobmeter.cli.terminal import show
from jobmeter.views import client_settings, formatting
from jobmeter.views.history_client import HistoryClient
from jobmeter.views.report import from_history
from jobmeter.views.report.advice import advise
from jobmeter.views.report.ids import find, id_examples
from jobmeter.views.report.job import ReportedJob
from jobmeter.views.report.report_settings import ReportSettings
from jobmeter.views.report.siblings import ReportedSiblings
from jobmeter.views.report.steps import narrowed

_RECENT_SECONDS = 30 * 86400


def _moment(text: str) -> float:
    try:
        return datetime.fromisoformat(text.strip().upper().replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a time such as 2026-03-01T14:30 or 2026-03-01T13:30:00Z"
        ) from None


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    subject = parser.add_mutually_exclusive_group(required=True).add_argument
    text = f"the id of a job or an array, such as {', '.join(id_examples())}"
    subject("job", metavar="JOB", nargs="?", help=text)
    subject("--name", help="report on your recent jobs of this name, with one request for all")
    add(
        "--user", type=questions.users, help="with --name: this user's jobs, for root and the staff"
    )
    text = f"with --name: how far back to look, such as {dates.EXAMPLES} (default: 30d)"
    add("--since", type=dates.parse, metavar="TIME", help=text)
    sources.add_flags(parser)
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print JSON")
    form("--html", action="store_true", help="print one self-contained page with plots")
    form(
        "--script",
        type=Path,
        metavar="FILE",
        help="print this job script with the advice applied; the file itself is not changed",
    )
    add("--cluster", metavar="NAME", help="the job's cluster, where the source holds several")
    add(
        "--at",
        type=_moment,
        metavar="TIME",
        help="report as of this time, for an id that was reused",
    )
    for flag, parse, default, text in (
        ("--lookback", positive_duration, "400d", "how far back to search Prometheus"),
        ("--timeout", timeout, "60s", "how long to wait for each query"),
    ):
        text += f" (default: {default})"
        add(flag, type=parse, default=default, metavar="TIME", help=text)


@sources.showing_answers()
def run(flags: argparse.Namespace) -> int:
    """Each form and each source is imported only if it is used: a report must take no second."""
    agent_will_do = flags.at is None and not flags.cluster
    settings = client_settings.read(flags.client_config_file).report
    script = job_script.read(flags.script, settings) if flags.script else None
    if flags.name is not None:
        return _show_many(_load_name(flags), flags, settings, script)
    if flags.user is not None or flags.since:
        raise UserError("--user and --since go with --name, and not with a job's id")
    job = sources.ask_first(flags, partial(_load, flags), agent_will_do)
    if isinstance(job, ReportedSiblings):
        return _show_many(job, flags, settings, script)
    if script is not None:
        job_script.show_edited(advise([job], settings, script))
        return 0
    job = narrowed(job, flags.job)
    if flags.html:
        from jobmeter.views.report.as_html import as_html

        sys.stdout.buffer.write(as_html(job, settings))
    elif flags.json:
        from jobmeter.views.report.as_json import as_json

        show(as_json(job, settings))
    else:
        from jobmeter.views.report.as_text import as_text

        show(as_text(job, settings))
    return 0


def _show_many(
    group: ReportedSiblings, flags: argparse.Namespace, settings: ReportSettings, script: str | None
) -> int:
    from jobmeter.views.report import siblings_forms as forms
    from jobmeter.views.report.siblings_summary import advice_for

    if script is not None:
        job_script.show_edited(advice_for(group, settings, script))
    elif flags.html:
        sys.stdout.buffer.write(forms.as_html(group, settings))
    else:
        show((forms.as_json if flags.json else forms.as_text)(group, settings))
    return 0


def _load_name(flags: argparse.Namespace) -> ReportedSiblings:
    if flags.prometheus or flags.agent:
        raise UserError("--name works only with the history, not with Prometheus or an agent")
    since = flags.since.first if flags.since else (flags.at or time.time()) - _RECENT_SECONDS
    user = flags.user
    with questions.explained(flags, user):
        scope = {"user": user, "cluster": flags.cluster, "until": flags.at}
        if group := from_history.load_name(flags.name, sources.history(flags), since, **scope):
            return group
    questions.check_users([user])
    jobs = f"no jobs of {user or 'yours'} named {flags.name} since {formatting.date(since)}"
    raise UserError(formatting.printable(jobs))


def _load(flags: argparse.Namespace, source: sources.Asked) -> ReportedJob | ReportedSiblings:
    if isinstance(source.client, HistoryClient):
        return from_history.load(flags.job, source.client, flags.cluster, flags.at)
    if source.kind == "agent":
        from jobmeter.views.report.from_agent import AgentSource

        job = find(flags.job, AgentSource(source.client))
    else:
        from jobmeter.views.report.from_prometheus import PrometheusSource
        from jobmeter.views.report.promql import PrometheusApi

        server = PrometheusApi(source.client, flags.cluster)
        at = min(flags.at or time.time(), time.time())
        job = find(flags.job, PrometheusSource(server, at, flags.lookback, with_plots=flags.html))
    if source.failures:
        job.notes.append(f"This is from {source.client.url}: {'; '.join(source.failures)}.")
    return job
