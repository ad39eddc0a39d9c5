"""An exporter running on loopback, as a process of its own."""

import contextlib
import gzip
import http.client
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import bcrypt

from tests.support.pages import Page
from tests.support.waiting import wait_for

JOBMETER = [sys.executable, "-m", "jobmeter"]


def installed(name):
    """One of the commands that installing the project makes."""
    return Path(sys.executable).with_name(name)


def password(directory):
    """A flag that sets one, and the headers that give it."""
    file = Path(directory, "password.yml")
    file.write_text(f"basic_auth_users: {{a: '{bcrypt.hashpw(b'b', bcrypt.gensalt(4)).decode()}'}}")
    return f"--web.config.file={file}", {"Authorization": "Basic YTpi"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Exporter(contextlib.AbstractContextManager):
    def __init__(self, command, headers=None, **options):
        self._headers = {"Accept-Encoding": "gzip", **(headers or {})}
        self.port = free_port()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        command = [*map(str, command), f"--web.listen-address=127.0.0.1:{self.port}"]
        self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log, **options)
        self.pid = self.process.pid
        try:
            wait_for(self._answers)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self._connection.close()
        self.process.kill()
        self.process.wait()
        self._log.close()

    def get(self, path="/metrics"):
        """Fetch as Prometheus does: with gzip, over a connection that is kept while it lasts."""
        try:
            return self._get(path)
        except ConnectionError:
            self._connection.close()
            return self._get(path)

    def page(self):
        return Page(self.get())

    def log(self, offset=0):
        length = os.fstat(self._log.fileno()).st_size - offset
        return os.pread(self._log.fileno(), length, offset).decode(errors="replace")

    def cpu_seconds(self):
        return time.clock_gettime((~self.pid << 3) | 2)  # what clock_getcpuclockid(3) gives

    def resident_mib(self):
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") / 2**20

    def _get(self, path):
        self._connection.request("GET", path, headers=self._headers)
        response = self._connection.getresponse()
        body = response.read()
        assert response.status == 200, (response.status, body)
        return gzip.decompress(body) if response.headers["Content-Encoding"] == "gzip" else body

    def _answers(self):
        assert self.process.poll() is None, self.log()
        with contextlib.suppress(ConnectionError):
            return self.get()
        self._connection.close()
        return None
