"""Clients that keep asking an agent, each on a thread of its own, and check what it answers."""

import contextlib
import gzip
import http.client
import json
import re
import threading
import time
from collections import Counter

from tests.support.pages import Page

_LABEL = rb'[a-z_]+="(?:[^"\\\n]|\\["\\n])*"'
_LINE = re.compile(rb"[a-z_]+(?:\{%b(?:,%b)*\})? [0-9]+(?:\.[0-9]+)?|# .*" % (_LABEL, _LABEL))
_JOBID = re.compile(rb'\nhpc_job_running\{jobid="([0-9]+)"')
_LINT_EVERY = 100


class _Client:
    source = "127.0.0.1"

    def __init__(self, port, pause):
        self.port, self._pause, self._failure = port, pause, None

    def start(self):
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join()
        self.raise_failure()

    def raise_failure(self):
        if self._failure:
            raise self._failure

    def _run(self):
        try:
            while not self._stopping.wait(self._pause):
                self.ask()
        except Exception as error:
            self._failure = error

    def _get(self, path):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, 30, (self.source, 0))
        with contextlib.closing(connection):
            connection.request("GET", path, headers={"Accept-Encoding": "gzip"})
            response = connection.getresponse()
            assert response.status == 200, response.reason
            return gzip.decompress(response.read())


class Scraper(_Client):
    """A page must be well formed, repeat no series and lower no counter."""

    def __init__(self, port, pause=0.02):
        super().__init__(port, pause)
        self.values, self.pages, self.slowest = {}, 0, 0
        self.jobids = set()  # that some page has shown

    def ask(self):
        began = time.monotonic()
        text = self._get("/metrics")
        self.slowest = max(self.slowest, time.monotonic() - began)
        self._check(text)

    def _check(self, text):
        *lines, rest = text.split(b"\n")
        assert not rest and not [line for line in lines if not _LINE.fullmatch(line)]
        samples = [line.rpartition(b" ") for line in lines if not line.startswith(b"#")]
        values = {series: float(value) for series, _, value in samples}
        assert len(values) == len(samples), "a series is repeated"
        for series, before in self.values.items():
            if values.get(series, before) < before:
                name = series.partition(b"{")[0]
                assert not name.endswith((b"_total", b"_bucket", b"_sum", b"_count")), series
        if self.pages % _LINT_EVERY == 0:
            assert not Page(text).lint()
        self.jobids.update(map(int, _JOBID.findall(text)))
        self.values, self.pages = values, self.pages + 1


class Collector(_Client):
    """Takes the records as cluster mode does, and counts those of each job."""

    source = "127.0.0.2"  # so that the scraper does not use up its allowance

    def __init__(self, port):
        super().__init__(port, pause=5)
        self._cursor, self._ids = "", set()
        self.records_of = Counter()

    def ask(self):
        """Returns how many jobs have a record."""
        while (page := json.loads(self._get(f"/api/v1/records?after={self._cursor}")))["records"]:
            self._cursor = page["next"]
            new = [record for record in page["records"] if record["record_id"] not in self._ids]
            self._ids.update(record["record_id"] for record in new)
            self.records_of.update(int(record["jobid"]) for record in new)
        return len(self.records_of)
