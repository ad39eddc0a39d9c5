"""A scheduler is one module, as docs/architecture.md says."""

import json
import subprocess
import sys

from tests.support.fake_node import MIB, write

MODULE = """
from jobmeter.schedulers.node_side import NodeSide

from jobmeter.schedulers.protocol import Scheduler

class Newcomer(NodeSide):
    name = "newcomer"

    def claims(self, path):
        return path.startswith("newcomer/job.")

    def identify(self, sighting):
        return sighting.path.partition(".")[2]

class Package(Scheduler):
    name = "newcomer"

    def node_side(self, node):
        return Newcomer()

SCHEDULER = Package()
"""
WITH_MODULES = """
import sys
from jobmeter import schedulers
from jobmeter.cli.main import main
schedulers.__path__.append(sys.argv.pop(1))
sys.exit(main())
"""


def test_a_module_that_knows_its_cgroups_is_enough(v2, tmp_path):
    write(tmp_path / "modules/newcomer/__init__.py", MODULE)
    v2.cgroup("newcomer/job.42", memory=3 * MIB)

    def run(*words):
        command = [sys.executable, "-c", WITH_MODULES, tmp_path / "modules", *words]
        return subprocess.check_output([*command, f"--path.rootfs={v2.rootfs}"], text=True)

    (job,) = json.loads(run("jobs", "--json"))
    assert (job["scheduler"], job["jobid"], job["memory_usage_bytes"]) == (
        "newcomer",
        "42",
        3 * MIB,
    )
    assert "1 jobs now" in run("doctor")
