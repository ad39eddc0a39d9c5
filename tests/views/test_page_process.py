"""The node's page costs the agent no memory for good."""

import re
import sys
from contextlib import suppress

import psutil
import pytest

from jobmeter.views import page_process
from jobmeter.web.messages import Request
from tests.support.exporters import JOBMETER, Exporter
from tests.support.waiting import wait_for

OF_VIEWS = re.compile(r"\| +(jobmeter\.views\.\w+|jinja2|tabulate|wcwidth|curses|yaml)$", re.M)


def renderers(pid=None):
    return list(filter(is_rendering, psutil.Process(pid).children()))


def is_rendering(process):
    with suppress(psutil.NoSuchProcess):
        return process.cmdline()[:2] == [sys.executable, "-ISB"]
    return False


def test_the_agent_never_imports_the_views(node):
    python, *module = JOBMETER
    with Exporter([python, "-Ximporttime", *module, f"--path.rootfs={node.rootfs}"]) as agent:
        for path in ("/metrics", "/healthz", "/api/v1/jobs"):
            agent.get(path)
        assert renderers(agent.pid) == []
        assert b"?job=7" in agent.get("/")
        agent.get("/?job=7")
        assert OF_VIEWS.findall(agent.log()) == ["jobmeter.views.page_process"]
        (renderer,) = renderers(agent.pid)
    wait_for(lambda: not is_rendering(renderer))


def test_a_killed_process_is_replaced(agent):
    agent.get("/")
    (first,) = renderers(agent.pid)
    first.kill()
    wait_for(lambda: first.status() == psutil.STATUS_ZOMBIE)
    assert b"?job=7" in agent.get("/")
    assert renderers(agent.pid) != [first]


def test_the_process_ends_when_nobody_looks(monkeypatch):
    monkeypatch.setattr(page_process, "IDLE_SECONDS", 0.2)
    process = page_process.PageProcess("node1")
    for _ in range(2):
        response = process.respond(Request("/", {}), jobs=lambda jobid: [])
        assert b"node1" in response.body
        assert response.cpu_seconds_elsewhere > 0.01  # its start is in it
        wait_for(lambda: not renderers())


def test_a_page_that_fails_midway_spoils_no_other(monkeypatch):
    def failing(jobid):
        yield {"jobid": "1"}
        raise OSError("no more")

    monkeypatch.setattr(page_process, "IDLE_SECONDS", 0.2)
    process = page_process.PageProcess("node1")
    with pytest.raises(OSError, match="no more"):
        process.respond(Request("/", {}), jobs=failing)
    with pytest.raises(ChildProcessError, match="status 1"):
        process.respond(Request("/", {}), jobs=lambda jobid: [{}])
    assert process.respond(Request("/", {}), jobs=lambda jobid: []).status == 200
    wait_for(lambda: not renderers())
