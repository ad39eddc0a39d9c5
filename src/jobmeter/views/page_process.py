"""Has the node's page rendered by a process that ends when nobody looks.

The page's code and Jinja take 8 MiB, which the agent could never give back. That process also has
no capability, and knows only what the visitor may see. Both sides write lines of JSON.
"""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import IO, Any

from jobmeter.web.messages import Request, Response

IDLE_SECONDS = 40  # an open page asks again within 30
_START = "import sys; sys.path[:] = sys.argv[1:]; from jobmeter.views.page_server import run; run()"

Source = Callable[[Any], Iterable[Mapping[str, Any]]]  # given a job's id, or None


def send(stream: IO[bytes], message: object) -> None:
    stream.write(json.dumps(message, separators=(",", ":")).encode() + b"\n")


class PageProcess:
    """Thread-safe."""

    def __init__(self, node: str) -> None:
        self._node = node
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._timer: threading.Timer | None = None

    def respond(self, request: Request, **sources: Source) -> Response:
        """`sources` are those of `LivePage`."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if self._process and self._process.poll() is not None:
                self._end()
            try:
                response = self._exchange(request, sources)
                self._timer = threading.Timer(IDLE_SECONDS, self._end_if_idle)
                self._timer.daemon = True
                self._timer.start()
            except Exception:
                self._end()
                raise
        return response

    def _exchange(self, request: Request, sources: Mapping[str, Source]) -> Response:
        began = time.process_time()
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-ISB", "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        send(process.stdin, {"node": self._node, "query": request.query})
        while True:
            process.stdin.flush()
            if not (line := process.stdout.readline()):
                raise ChildProcessError(f"the page's process ended with status {process.wait()}")
            if "source" not in (told := json.loads(line)):
                break
            for item in sources[told["source"]](told["jobid"]):
                send(process.stdin, item)
            send(process.stdin, None)
        # The page's script paces itself by this.
        cost = time.process_time() - began + told["cpu_seconds_elsewhere"]
        told["headers"]["Server-Timing"] = f"cpu;dur={1000 * cost:.1f}"
        return Response(process.stdout.read(told.pop("length")), **told)

    def _end_if_idle(self) -> None:
        with self._lock:
            if self._timer is threading.current_thread():
                self._end()

    def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()
