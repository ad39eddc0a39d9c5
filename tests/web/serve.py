"""The HTTP server with routes that misbehave on request. Prints its URL."""

import argparse
import json
import sys
import time
from pathlib import Path

from jobmeter.base import logs
from jobmeter.web import connection, router, server
from jobmeter.web.server import METRICS_TYPE, Response, Server

PAGE = b"".join(b'sample{number="%d"} %d\n' % (number, number) for number in range(2000))


def wait(request):
    print("waiting", flush=True)
    time.sleep(float(request.query["seconds"]))
    return Response(b"done")


def limit(request):
    connection.REQUEST_SECONDS = float(request.query["seconds"])
    return Response(b"done")


ROUTES = {
    "/metrics": lambda request: Response(PAGE, METRICS_TYPE),
    "/huge": lambda request: Response(bytes(32 * 2**20)),
    "/query": lambda request: Response(json.dumps(request.query).encode()),
    "/modules": lambda request: Response(" ".join(sys.modules).encode()),
    "/moved": lambda request: Response(b"", status=302, headers={"Location": "/metrics"}),
    "/broken": lambda request: 1 / 0,
    "/wait": wait,
    "/limit": limit,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--config", type=Path)
    parser.add_argument("--grace-seconds", type=float, default=100)
    parser.add_argument("--alive-while", type=Path, default=Path("/"))
    flags = parser.parse_args()
    logs.configure("info", "logfmt")
    # No limit passes on a slow machine, unless a test asks for it.
    connection.REQUEST_SECONDS, server.GRACE_SECONDS = 100, flags.grace_seconds
    router.QUEUE_SECONDS = 0.1
    server = Server(("127.0.0.1", 0), flags.config)
    print(server.url, flush=True)
    server.serve(ROUTES, alive=flags.alive_while.exists)
