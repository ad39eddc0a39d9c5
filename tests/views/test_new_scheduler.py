"""A scheduler's package is all that a report needs to speak its syntax."""

import json
import subprocess

from tests.support.exporters import Exporter
from tests.support.extended import extended
from tests.support.fake_node import MIB, write
from tests.support.waiting import wait_for

PACKAGE = """
from jobmeter.model.request import Edit, Grant
from jobmeter.schedulers.node_side import NodeSide
from jobmeter.schedulers.protocol import Scheduler
from jobmeter.schedulers.request_editor import RequestEditor
from jobmeter.schedulers.submit_side import SubmitSide, format_memory

class Cgroups(NodeSide):
    name = "newcomer"

    def claims(self, path):
        return path.startswith("newcomer/job.")

    def identify(self, sighting):
        return sighting.path.partition(".")[2]

class Editor(RequestEditor):
    def set_memory(self, wanted, most):
        self.memory = wanted[0]
        return Grant(wanted)

    def edits(self):
        return [Edit(f"#NEW -M {format_memory(self.memory, 'MB', 'GB')}", "")]

class Syntax(SubmitSide):
    id_examples = ("<123>",)

    def editor(self, submission):
        return Editor(submission)

    def bare_id(self, typed):
        return typed.strip("<>")

class Newcomer(Scheduler):
    name = "newcomer"

    def node_side(self, node):
        return Cgroups()

    def submit_side(self):
        return Syntax()

SCHEDULER = Newcomer()
"""


def test_a_new_package_gets_its_own_ids_and_directives(v2, tmp_path):
    write(tmp_path / "packages/newcomer/__init__.py", PACKAGE)
    v2.cgroup("newcomer/job.42", memory=60 * MIB, limit=60 * MIB, oom_kills=1)
    jobmeter = extended("schedulers", tmp_path / "packages")

    def report(*words):
        return subprocess.check_output([*jobmeter, "report", *words], text=True)

    with Exporter([*jobmeter, f"--path.rootfs={v2.rootfs}"]) as agent:
        wait_for(lambda: agent.page().job(42, "memory_resident_peak_bytes"))
        found = json.loads(report("<42>", f"--agent=127.0.0.1:{agent.port}", "--json"))
        assert "#NEW -M 128MB" in report("42", f"--agent=127.0.0.1:{agent.port}", "--html")
    assert (found["jobid"], found["next_request"]["directives"]) == ("42", ["#NEW -M 128MB"])
    assert "<123>" in report("--help")
