"""A real Prometheus on loopback, for tests that need to be scraped."""

import json
import subprocess
import tempfile
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.waiting import wait_for


class Prometheus:
    def __init__(self, address, data=None):
        self.data = data
        self.address = address
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def api(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with self._opener.open(url, timeout=60) as response:
            return json.load(response)["data"]

    def fetch(self, path, method="GET"):
        request = urllib.request.Request(f"http://{self.address}{path}", method=method)
        with self._opener.open(request, timeout=600) as response:
            return response.read()

    def query(self, expression):
        """A list of (labels, value)."""
        rows = self.api("query", query=expression)["result"]
        return [(row["metric"], float(row["value"][1])) for row in rows]

    def wait(self, expression, timeout=120):
        """As `query`, once the expression has a result."""
        return wait_for(lambda: self.query(expression), expression, timeout)

    def value(self, expression, timeout=120):
        """The value of an expression that comes to have exactly one result."""
        rows = self.wait(expression, timeout)
        assert len(rows) == 1, rows
        return rows[0][1]

    def is_ready(self):
        try:
            self.query("up")
        except OSError:
            return False
        return True


def scrape_job(name, *addresses, **settings):
    return {"job_name": name, "static_configs": [{"targets": addresses}], **settings}


@contextmanager
def start_prometheus(settings, flags):
    """It listens, on a port of the kernel's choice that nothing else can take first."""
    with tempfile.TemporaryDirectory() as name:
        config, data = Path(name, "prometheus.yml"), Path(name, "data")
        config.write_text(json.dumps(settings))
        command = ["setpriv", "--pdeathsig", "KILL", "prometheus", "--log.level=error", *flags]
        command += [f"--config.file={config}", f"--storage.tsdb.path={data}"]
        with subprocess.Popen([*command, "--web.listen-address=127.0.0.1:0"]) as process:

            def ports():
                assert process.poll() is None, "Prometheus did not start"
                sockets = psutil.Process(process.pid).net_connections()
                return [each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN]

            try:
                (port,) = wait_for(ports, "Prometheus to listen")
                yield Prometheus(f"127.0.0.1:{port}", data)
            finally:
                process.kill()


@contextmanager
def run_prometheus(*scrape_jobs, interval="2s", flags=(), **settings):
    timing = {"scrape_interval": interval, "evaluation_interval": interval}
    settings = {"global": timing, "scrape_configs": scrape_jobs, **settings}
    with start_prometheus(settings, flags) as server:
        wait_for(server.is_ready, "Prometheus")
        yield server
