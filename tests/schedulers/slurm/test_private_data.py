"""What `PrivateData` hides is absent. The lab shows the same on a real Slurm."""

import re

import pytest

from jobmeter.web.messages import Caller
from tests.support.sites import jobmeter

pytest_plugins = ["tests.support.site_fixtures"]

CONFIG = "PrivateData             = {}\nSlurmUser               = slurm(64030)\n"
DATABASE_CONFIG = "PrivateData            = {}\n\nSlurmDBD configuration:\n" + CONFIG
OWNERS = r'alice|bob|physics|[{,]name="'
USER = "UserName=bob(1001) DefAccount=bio DefWckey=(null) AdminLevel={}\n"


@pytest.fixture
def private(slurm):
    slurm.write("scontrol-config.txt", CONFIG.format("accounts,jobs,usage"))
    slurm.write("scontrol-users.txt", USER.format("None"))
    return slurm


def test_hidden_jobs_are_no_empty_queue(private):
    private.write("sshare.txt", "root|\n")
    monitor = private.monitor("native", "vpenso")
    page = monitor.poll()
    assert page.failing() == {"jobs", "fair_shares"}
    of_jobs = ("hpc_queue_", "slurm_queue_", "slurm_account_")
    limits = {"hpc_queue_time_limit_seconds", "hpc_queue_node_memory_bytes"}
    assert {sample.name for sample in page.samples if sample.name.startswith(of_jobs)} <= limits
    assert page.find("hpc_node_cpus")
    assert monitor.get("/metrics/jobs").status == 503
    private.write("scontrol-users.txt", USER.format("Operator"))
    assert monitor.poll().total("hpc_queue_jobs") == 85


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("id.txt", "root\n"),
        ("id.txt", "slurm\n"),
        ("scontrol-users.txt", USER.format("Administrator")),
        ("scontrol-config.txt", CONFIG.format("accounts,events,users")),
    ],
)
def test_who_sees_all_is_served(private, reply, text):
    private.write(reply, text)
    assert not private.monitor().poll().failing()


def test_the_database_tells_the_rank_where_the_controller_does_not(private):
    private.write("scontrol-users.txt", "")
    private.write("sacctmgr-user.txt", "Operator\n")
    assert not private.monitor().poll().failing()


def test_a_missed_answer_about_the_settings_changes_nothing(private):
    monitor = private.monitor()
    monitor.poll()
    private.script("scontrol", "exit 1")
    assert "jobs" in monitor.poll().failing()


@pytest.mark.parametrize(
    ("controller", "database", "failing"), [("jobs", "none", set()), ("none", "jobs", {"finished"})]
)
def test_the_database_has_a_setting_of_its_own(slurm, controller, database, failing):
    slurm.write("sacctmgr-config.txt", DATABASE_CONFIG.format(controller, database))
    page = slurm.monitor().poll()
    assert page.failing() == failing
    assert bool(page.find("hpc_queue_finished_jobs_total")) != bool(failing)


def test_doctor_names_the_setting_and_the_cure(private):
    done = jobmeter("doctor", "--cluster")
    assert done.returncode == 1
    assert "PrivateData hides jobs from bob" in done.stdout
    assert "sacctmgr modify user bob set AdminLevel=Operator" in done.stdout
    private.write("scontrol-users.txt", "")
    adding = "sacctmgr add user bob account=ACCOUNT AdminLevel=Operator"
    assert adding in jobmeter("doctor", "--cluster").stdout


def test_owners_are_hidden_while_the_setting_is_unknown(slurm):
    slurm.script("scontrol", '[ "$2" != config ] && answer "$@"')
    monitor = slurm.monitor()
    assert monitor.poll().total("hpc_queue_jobs") == 85
    assert not re.search(OWNERS, monitor.get("/metrics").body.decode())
    assert "PrivateData is unknown" in jobmeter("doctor", "--cluster").stdout
    slurm.script("scontrol")
    assert monitor.poll().find("hpc_queue_job_info", user="alice")


def test_owners_go_only_to_callers_that_may_see_them(private):
    private.write("id.txt", "root\n")
    private.write("sshare.txt", "root|\n physics|0.5\n")
    monitor = private.monitor("native", "vpenso", "mso4sc")
    hidden = monitor.poll()
    assert hidden.total("hpc_queue_jobs") == 85
    for path in ("/metrics", "/metrics/jobs-users-accts"):
        whole = monitor.get(path, Caller("10.0.0.1", is_allowed=True)).body.decode()
        assert re.search(OWNERS, whole)
        assert not re.search(OWNERS, monitor.get(path).body.decode())
    assert {tuple(each.labels) for each in hidden.find("hpc_queue_job_info")} == {
        ("jobid", "run", "display_id", "queue")
    }
    private.write("scontrol-config.txt", CONFIG.format("none"))
    assert monitor.poll().find("hpc_queue_job_info", user="alice")
