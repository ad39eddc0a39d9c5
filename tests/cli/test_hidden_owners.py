"""Where the scheduler hides jobs, no route, command or file tells whose they are."""

import json
import os
import re
import stat
import subprocess

import pytest

from jobmeter.export import labels
from jobmeter.model.owners import page_without_owners, without_owner
from tests.support.exporters import JOBMETER, password
from tests.support.fake_node import ALICE, FakeNode
from tests.support.pages import Page
from tests.support.paths import DATA
from tests.support.waiting import wait_for

TELLING = rf"alice|physics|plot-42|uid_|uid\W+{ALICE}|[uU]id{{"
SCHEMAS = [f"--metrics.schema={name}" for name in ("native", "jobstats")]
ROUTES = ["/metrics", "/api/v1/jobs", "/api/v1/jobs?jobid=7", "/", "/?job=7", "/?job=8"]
ROUTES += ["/api/v1/records", "/api/v1/records?jobid=7", "/api/v1/records?jobid=8"]
# Root's own files stay readable, as the checkout must.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", *JOBMETER]


@pytest.fixture
def node(tmp_path):
    node = FakeNode(tmp_path / "node", "v1")
    node.write("etc/slurm/slurm.conf", "ClusterName=lab\nprivatedata=Usage,JOBS\n")
    (node.rootfs / "var/spool/slurmd").mkdir(parents=True)
    for jobid in (7, 8):
        node.slurm.prolog(jobid, SLURM_JOB_ACCOUNT="physics")
        job = node.slurm.cgroup(jobid, cpu=42)
        node.slurm.task(job, 100 * jobid, SLURM_JOB_NAME="plot-42")
    return node


def every_route(node, *flags):
    with node.agent(*SCHEMAS, *flags) as agent:
        node.slurm.cgroups[8].remove(), node.slurm.epilog(8)
        wait_for(lambda: json.loads(agent.get("/api/v1/records"))["records"])
        return {route: agent.get(route).decode() for route in ROUTES}


def test_no_route_tells_an_owner(node):
    answers = every_route(node)
    assert [route for route, body in answers.items() if re.search(TELLING, body)] == []
    page = Page(answers["/metrics"])
    assert (page.job(7, "cpu_usage_seconds_total"), page.lint().count("hpc_")) == (42, 0)


@pytest.mark.parametrize("flag", ["--web.allow=127.0.0.1", "--no-web.hide-owners"])
def test_a_named_caller_sees_them(node, flag):
    assert all("alice" in body for body in every_route(node, flag).values())


def test_a_filter_by_user_tells_nothing_either(node):
    with node.agent() as agent:
        for query in ("user=alice", "q=plot-42", "q=physics"):
            assert b"?job=7" not in agent.get(f"/?{query}")
        assert b"?job=7" in agent.get("/")
        top = [*JOBMETER, "top", "--once", "--user=alice", f"--agent=127.0.0.1:{agent.port}"]
        assert "The agent hides jobs' users" in subprocess.check_output(top, text=True)


def test_the_flag_hides_them_where_the_node_cannot_tell(tmp_path):
    (node := FakeNode(tmp_path, None)).unpack("pbs-master-v1")
    for flags, is_told in (((), True), (("--web.hide-owners",), False)):
        schemas = ["--metrics.schema=native", "--metrics.schema=pbs_exporter"]
        with node.agent(*schemas, *flags) as agent:
            assert agent.page().find("pbs_job_info")
            assert bool(re.search(TELLING, agent.get().decode())) == is_told


def test_a_configuration_that_goes_missing_unhides_nothing(node):
    with node.agent() as agent:
        (node.rootfs / "etc/slurm/slurm.conf").unlink()
        node.slurm.prolog(9, SLURMD_NODENAME="another")
        wait_for(lambda: agent.page().find("hpc_job_info", jobid=9))
        assert b"alice" not in agent.get()


@pytest.mark.parametrize("has_hook", [True, False])
def test_a_new_setting_holds_for_the_next_job(node, has_hook):
    node.write("etc/slurm/slurm.conf", "ClusterName=lab\n")
    with node.agent() as agent:
        assert b"alice" in agent.get()
        node.write("etc/slurm/slurm.conf", "ClusterName=lab\nPrivateData=jobs\n")
        node.slurm.prolog(9) if has_hook else node.slurm.cgroup(9, cpu=1)
        wait_for(lambda: agent.page().find("hpc_job_info", jobid=9), timeout=30)
        assert b"alice" not in agent.get()


def test_records_stay_hidden_until_the_configuration_says_otherwise(node):
    every_route(node)
    (node.rootfs / "etc/slurm/slurm.conf").unlink()  # as on a configless node before slurmd is up
    with node.agent() as agent:
        assert json.loads(records := agent.get("/api/v1/records"))["records"]
        assert not re.search(TELLING, (records + agent.get()).decode())
    node.write("etc/slurm/slurm.conf", "ClusterName=lab\n")
    with node.agent() as agent:
        assert b"alice" in agent.get("/api/v1/records")
        wait_for(lambda: not (node.rootfs / "var/lib/jobmeter-agent/hidden-jobs").exists())


def test_the_hooks_files_are_closed_to_users(node):
    node.slurm.epilog(8)
    directory = node.slurm.hook_files
    assert not [p for p in (directory, *directory.iterdir()) if p.stat().st_mode & stat.S_IRWXO]
    assert directory.parent.stat().st_mode & stat.S_IXOTH


def run_unprivileged(node, *words):
    if os.geteuid():
        pytest.skip("it takes root to have capabilities to drop")
    node.slurm.hook_files.chmod(0)
    command = [*UNPRIVILEGED, *words, f"--path.rootfs={node.rootfs}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("words", [["jobs", "--json"], ["top", "--once"], ["metrics"]], ids=str)
def test_a_users_own_reading_shows_no_more_than_the_scheduler(node, words):
    assert not re.search(TELLING, run_unprivileged(node, *words))
    node.write("etc/slurm/slurm.conf", "ClusterName=lab\n")
    shown = run_unprivileged(node, *words)
    assert ("alice" in shown, "physics" in shown) == (True, False)


def test_a_password_shows_them(node, tmp_path):
    flag, headers = password(tmp_path)
    with node.agent(flag, headers=headers) as agent:
        assert agent.page().find("hpc_job_info", user="alice", account="physics", name="plot-42")


@pytest.mark.parametrize("name", ['a",user="b', "}\n{", "\\", '\\",queue="x', "# c} 2"])
def test_no_name_gets_through_the_filter(name):
    line = b"hpc_job_info{%s} 1\n" % labels.render({"jobid": 7, "name": name, "queue": "q"})
    assert page_without_owners(line) == b'hpc_job_info{jobid="7",queue="q"} 1\n'


def test_paths_are_hidden_and_a_gpus_model_is_not():
    kept = b'nvidia_gpu_duty_cycle{jobid="7",name="A100"%s} 9\n'
    kept += b'cgroup_cpus{cgroup="/slurm%s/job_7"} 2\n'
    page = kept % (b',userid="1000"', b"/uid_1000")
    page += b'cgroup_process_exec_count{cgroup="/slurm/job_7",exec="/home/alice/a"} 1\n'
    page += b'hpc_job_filesystem_read_bytes_total{jobid="7",mount="/home/alice"} 1\n'
    assert page_without_owners(page) == kept % (b"", b"")
    job = {"jobid": "7", "filesystem_read_bytes_total": [{"mount": "/home/alice", "value": 1}]}
    assert without_owner(job) == {"jobid": "7"}


def test_every_other_sample_stays():
    whole = (DATA / "golden/pbs-master-v1.prom").read_bytes()
    pairs = zip(whole.splitlines(), page_without_owners(whole).splitlines(), strict=True)
    assert {old.partition(b"{")[0] for old, new in pairs if old != new} == {b"hpc_job_info"}
