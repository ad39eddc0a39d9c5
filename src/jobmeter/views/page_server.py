"""The other side of `PageProcess`. It ends with its input."""

import json
import signal
import sys
import time
from functools import partial
from typing import Any

from jobmeter.views.page import LivePage
from jobmeter.views.page_process import send
from jobmeter.web.messages import Request

_LONGEST_SECONDS = 30  # for one page, since other visitors wait meanwhile


def run() -> None:
    spent, output = 0.0, sys.stdout.buffer
    for asked in map(json.loads, sys.stdin.buffer):
        signal.alarm(_LONGEST_SECONDS)
        page = LivePage(asked["node"], partial(_fetch, "jobs"), partial(_fetch, "records"))
        response = page.respond(Request("/", asked["query"]))
        before, spent = spent, time.process_time()
        head = {name: value for name, value in vars(response).items() if name != "body"}
        send(output, head | {"cpu_seconds_elsewhere": spent - before, "length": len(response.body)})
        output.write(response.body)
        output.flush()
        signal.alarm(0)


def _fetch(source: str, jobid: str | None) -> list[dict[str, Any]]:
    send(sys.stdout.buffer, {"source": source, "jobid": jobid})
    sys.stdout.buffer.flush()
    return list(iter(lambda: json.loads(sys.stdin.buffer.readline()), None))
