"""The replies that our commands read, from the history and from an agent, with parts replaced.

The first byte chooses the command. Each further three choose a place and its new value.
"""

import json
import tempfile
from contextlib import closing
from functools import cache
from unittest import mock

from jobmeter.cluster.answers.many_jobs import ManyJobs
from jobmeter.cluster.waiting_tasks import WaitingTasks
from jobmeter.history.store import History
from jobmeter.history.viewer import EVERYONE
from jobmeter.model.history_api import ARRAY_PATH, JOB_PATH, JOBS_PATH, USAGE_PATH
from jobmeter.views.client import Client
from jobmeter.views.history_client import HistoryClient
from tests.fuzz.python.changed_replies import changed, run_command
from tests.support import round_trips
from tests.support.many_jobs import job, task
from tests.support.paths import DATA
from tests.support.stored_runs import T0, tell

_HISTORY, _AGENT = "--history=unix:/nowhere", "--agent=http://127.0.0.1:1"
_COMMANDS = (
    *(("job", "report", "1", _HISTORY, *form) for form in ((), ["--json"], ["--html"])),
    *(("array", "report", "5", _HISTORY, *form) for form in ((), ["--html"])),
    *(("jobs", "history", _HISTORY, *form) for form in ((), ["--csv"])),
    *(("usage", "usage", _HISTORY, *form) for form in ((), ["--html"])),
    ("agent", "top", "--once", _AGENT),
    ("agent", "report", "2007", _AGENT),
)
SEEDS = [bytes([number, 0, 9 * number, number]) for number in range(len(_COMMANDS))]


@cache
def _replies():
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(history := History(f"{directory}/history.db", "main")),
    ):
        tell(history, job(1) + task(5, 1) + task(5, 2))
        answers = ManyJobs(history, WaitingTasks()).answers()
        period = {"since": str(T0 - 1000), "until": str(T0 + 86400)}
        replies = {
            "jobs": (JOBS_PATH, answers[JOBS_PATH](period, EVERYONE)),
            "usage": (USAGE_PATH, answers[USAGE_PATH](period | {"by": "user"}, EVERYONE)),
            "array": (ARRAY_PATH, answers[ARRAY_PATH]({"id": "5"}, EVERYONE)),
        }
    trip = round_trips.recorded()["slurm-24.11-gpus"]
    replies["job"] = JOB_PATH, trip["answers"][f"{JOB_PATH} {trip['jobid']}"][1]
    jobs = json.loads((DATA / "golden/slurm-24.11.7-v2.json").read_text())
    replies["agent"] = "/api/v1/jobs", [jobs[0] | {"jobid": "2007"}, *jobs[1:2]]
    return {kind: (path, json.dumps(reply)) for kind, (path, reply) in replies.items()}


def fuzz_one(data):
    kind, *words = _COMMANDS[data[0] % len(_COMMANDS) if data else 0]
    wanted, text = _replies()[kind]
    reply, asked = changed(text, data[1:]), set()

    def get(client, path, query):
        if path != wanted or path in asked:
            return 404, {"error": "no such job"}
        asked.add(path)
        return 200, reply

    def fetch(client, path, query=None):
        return json.dumps(reply if path == wanted else {}).encode()

    with mock.patch.object(HistoryClient, "get", get), mock.patch.object(Client, "fetch", fetch):
        run_command(words, must_succeed=len(data) <= 3)
