"""A real Prometheus's replies to a report, with parts of one of them replaced.

The first byte chooses the report's form, and the second the reply.
"""

import json
from functools import cache
from unittest import mock

from jobmeter.views.client import Client
from tests.fuzz.python.changed_replies import changed, run_command
from tests.support.prometheus_server import run_prometheus
from tests.support.scraped_jobs import AT, GIB, HOUR, job_page, scrapes
from tests.support.simulation.history import RECEIVER_FLAGS
from tests.support.simulation.remote_write import write

_FORMS = ([], ["--json"], ["--html"])
_NO_ROWS = '{"data":{"result":[]}}'
_GPU, _KEY = 'gpu="0",uuid="GPU-1",model="A100"', 'jobid="7",run="1"'
_FIGURES = {
    "oom_kills_total": lambda age: int(age > HOUR - 60),
    "gpu_info": {_GPU: 1},
    "gpu_utilization_ratio": {_GPU: 0.5},
    "gpu_busy_seconds_total": {_GPU: lambda age: age / 2},
    "gpu_measured_seconds_total": {_GPU: lambda age: age},
    "step_running": {'step="0"': 0},
    "step_cpu_usage_seconds_total": {'step="0"': lambda age: age},
    "step_memory_peak_bytes": {'step="0"': GIB},
}
_OF_CLUSTER_MODE = {
    f'hpc_queue_job_info{{{_KEY},display_id="7",user="ann",queue="batch"}}'.encode(): 1,
    f'hpc_queue_job_outcome{{{_KEY},outcome="out_of_memory"}}'.encode(): 1,
}
SEEDS = [bytes([number, number, 0, 5 * number, number]) for number in range(24)] + [b"\2"]
MUTATIONS_IN_A_TEST = 20  # a report is slow


def _report(form, fetch, must_succeed):
    with mock.patch.object(Client, "fetch", fetch):
        run_command(["report", "7", AT, "--prometheus=127.0.0.1:1", *form], must_succeed)


@cache
def _replies():
    replies = {}
    with run_prometheus(flags=RECEIVER_FLAGS) as server:
        for node in ("n1", "n2"):
            page = job_page(7, HOUR, node=node, **_FIGURES)
            write(server, scrapes(page, 7, HOUR + 120, 60).scraped(instance=node, job="agents"))
        verdict = scrapes(lambda _: _OF_CLUSTER_MODE, HOUR + 20, HOUR + 300, 60)
        write(server, verdict.scraped(instance="head", job="cluster"))

        def fetch(client, path, query):
            data = server.api(path.removeprefix("/api/v1/"), **query)
            return replies.setdefault(str(query), json.dumps({"data": data}))

        _report(["--html"], fetch, must_succeed=True)
    return replies


def fuzz_one(data):
    replies, (form, number) = _replies(), data[:2].ljust(2, b"\0")
    filled = [query for query, text in replies.items() if '"metric"' in text]

    def fetch(client, path, query):
        text = replies.get(str(query), _NO_ROWS)
        is_chosen = str(query) == filled[number % len(filled)]
        return json.dumps(changed(text, data[2:])) if is_chosen else text

    _report(_FORMS[form % len(_FORMS)], fetch, must_succeed=len(data) <= 4)
