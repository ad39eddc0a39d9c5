"""What tests of the packages ask of a service in a guest."""

import re

from tests.lab.guest import PAUSE
from tests.support.pages import Page
from tests.support.scratch_root import DAC_READ_SEARCH, capabilities, holding
from tests.support.waiting import wait_for


def main_pid(node, unit="jobmeter"):
    return node.run(f"systemctl show --value -p MainPID {unit}")


def assert_runs_as(node, pid, user, mask):
    status = node.run(f"cat /proc/{pid}/status")
    assert re.search(r"Uid:(.*)", status)[1].split() == [node.run(f"id -u {user}")] * 4
    assert capabilities(status) == holding(mask)


def served(node, name, /, port=9307, **labels):
    """The first sample like this, once a page has one."""

    def found():
        try:
            return Page(node.get(port=port)).find(name, **labels)
        except OSError:
            return None

    return wait_for(found, f"{name} {labels}", timeout=240, pause=PAUSE)[0]


def assert_serves(node, pid, jobid):
    served(node, "hpc_job_info", jobid=jobid, user="alice", queue="batch", run=1)
    assert served(node, "hpc_job_memory_limit_bytes", jobid=jobid).value == 100 << 20
    assert Page(node.get()).errors() == {}
    assert_runs_as(node, pid, "jobmeter", DAC_READ_SEARCH)
