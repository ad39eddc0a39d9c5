"""The HTTP server with routes that misbehave on request. Prints its URL."""

import argparse
import json
import resource
import sys
import time
from dataclasses import astuple
from pathlib import Path

from jobmeter.base import logs
from jobmeter.web import connection, loop, router, server
from jobmeter.web.admission import Rate
from jobmeter.web.server import METRICS_TYPE, Response, Server

PAGE = b"".join(b'sample{number="%d"} %d\n' % (number, number) for number in range(2000))


def wait(request):
    print("waiting", flush=True)
    time.sleep(float(request.query["seconds"]))
    return Response(b"done")


def costly(request):
    """Takes more CPU time than a client has with --no-refill."""
    until = time.thread_time() + 0.3
    while time.thread_time() < until:
        pass
    return Response(b"done")


def limit(request):
    connection.REQUEST_SECONDS = float(request.query["seconds"])
    return Response(b"done")


ROUTES = {
    "/metrics": lambda request: Response(PAGE, METRICS_TYPE),
    "/huge": lambda request: Response(bytes(32 * 2**20)),
    "/query": lambda request: Response(json.dumps(request.query).encode()),
    "/caller": lambda request: Response(json.dumps(astuple(request.caller)[:4]).encode()),
    "/modules": lambda request: Response(" ".join(sys.modules).encode()),
    "/moved": lambda request: Response(b"", status=302, headers={"Location": "/metrics"}),
    "/broken": lambda request: 1 / 0,
    "/wait": wait,
    "/costly": costly,
    "/costly-elsewhere": lambda request: Response(b"done", cpu_seconds_elsewhere=0.3),
    "/limit": limit,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--config", type=Path)
    parser.add_argument("--grace-seconds", type=float, default=100)
    parser.add_argument("--alive-while", type=Path, default=Path("/"))
    parser.add_argument("--descriptors", type=int)
    parser.add_argument("--no-refill", action="store_true")
    flags = parser.parse_args()
    if flags.descriptors:
        resource.setrlimit(resource.RLIMIT_NOFILE, (flags.descriptors, flags.descriptors))
    if flags.no_refill:
        loop.REQUESTS = loop.REQUESTS._replace(each=Rate(1e-5, 0.2))
    logs.configure("info", "logfmt")
    # No limit passes on a slow machine, unless a test asks for it.
    connection.REQUEST_SECONDS, server.GRACE_SECONDS = 100, flags.grace_seconds
    router.QUEUE_SECONDS, loop.HOLD_SECONDS = 0.1, 0.01
    server = Server(("127.0.0.1", 0), flags.config)
    print(server.url, flush=True)
    server.serve(ROUTES, alive=flags.alive_while.exists, limits=loop.REQUESTS)
