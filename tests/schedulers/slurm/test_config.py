"""Finding slurm.conf and this host's spool, and reading the file by Slurm's rules."""

import pytest

from tests.support.fake_node.gpus import BY_MINOR
from tests.support.gpu_series import held


def list_job(node, spool, jobid):
    node.slurm.spool = node.rootfs / spool
    node.slurm.step_socket(jobid)


@pytest.mark.parametrize(
    "text",
    [
        "ClusterName=lab\nSlurmdSpoolDir=/srv/spool\n",
        "\ufeffclustername=Lab\r\n\r\n  SLURMDSPOOLDIR = /srv/spool  # local disk\r\n",
        '#SlurmdSpoolDir=/old\nClusterName=lab SlurmdSpoolDir=\\\n"/srv/spool"',
        "ClusterName=lab\nSlurmdSpoolDir=/srv/%n\n",
        "ClusterName=lab\nSlurmdSpoolDir=/srv/%n\0\0old\n",
        "Include more.conf\n",
        "Include more.conf\n" * 20,
        "ClusterName=more\nInclude %c.conf\n",
    ],
)
def test_slurm_conf_is_read_as_people_write_it(v2, start, text):
    v2.write("etc/slurm/slurm.conf", text)
    v2.write("etc/slurm/more.conf", "ClusterName=lab\nSlurmdSpoolDir=/srv/spool\n")
    v2.slurm.spool = v2.rootfs / "srv/spool"
    v2.slurm.step_socket(4)
    page = start(v2).page()
    assert (page.jobids(), page.errors()) == (["4"], {})
    assert page.value("jobmeter_node_info", node="node1", cluster="lab") == 1


def test_only_this_clusters_file_is_included(v2, start):
    v2.write("etc/slurm/slurm.conf", "ClusterName=lab\nInclude %c.conf\n")
    v2.write("etc/slurm/lab.conf", "SlurmdSpoolDir=/srv/spool\n")
    v2.write("etc/slurm/other.conf", "SlurmdSpoolDir=/elsewhere\n")
    v2.slurm.spool = v2.rootfs / "srv/spool"
    v2.slurm.step_socket(4)
    assert start(v2).page().jobids() == ["4"]


def test_an_absolute_link_stays_under_the_rootfs(v2, start):
    v2.write("srv/spool/conf-cache/slurm.conf", "SlurmdSpoolDir=/srv/spool\n")
    (v2.rootfs / "run/slurm").mkdir(parents=True)
    (v2.rootfs / "run/slurm/conf").symlink_to("/srv/spool/conf-cache")
    v2.slurm.spool = v2.rootfs / "srv/spool"
    v2.slurm.step_socket(4)
    assert start(v2).page().jobids() == ["4"]


@pytest.mark.parametrize(
    ("text", "is_included"),
    [
        ("ClusterName=North\nInclude %c.conf", True),
        ("INCLUDE\tnorth.conf  # the site's\r\n", True),
        ("Include /etc/slurm/north.conf", True),
        ("Include parts/outer.conf", True),  # which names north.conf, beside slurm.conf
        ("Include parts/old.conf", True),  # 22.05 looks beside the including file
        ("Include no*.conf", False),
        ("Include nort?.conf", False),
        ("Include [n]orth.conf", False),
        ("Include %c.conf\nClusterName=north", False),
        ("Include slurm.conf", False),
        ("# Include north.conf", False),
    ],
)
def test_include_follows_slurms_rules(v2, start, text, is_included):
    v2.write("etc/slurm/slurm.conf", text)
    v2.write("etc/slurm/parts/outer.conf", "Include north.conf\n")
    v2.write("etc/slurm/parts/old.conf", "Include inner.conf\n")
    for name in ("north.conf", "parts/inner.conf"):
        v2.write(f"etc/slurm/{name}", "SlurmdSpoolDir=/srv/spool\n")
    list_job(v2, "var/spool/slurmd", 3)
    list_job(v2, "srv/spool", 4)
    assert start(v2).page().jobids() == (["4"] if is_included else ["3"])


def test_a_missing_include_is_named_and_costs_no_other_setting(v2):
    v2.write("etc/slurm/slurm.conf", "Include gone.conf\nSlurmdSpoolDir=/srv/spool\n")
    list_job(v2, "srv/spool", 4)
    page = v2.page()
    assert (page.jobids(), "Include gone.conf" in page.log) == (["4"], True)


def test_an_edit_of_an_included_file_is_seen(v2, start):
    v2.write("etc/slurm/slurm.conf", "Include more.conf\n")
    v2.slurm.spool.mkdir(parents=True)
    list_job(v2, "srv/spool", 4)
    agent = start(v2)
    v2.write("etc/slurm/more.conf", "SlurmdSpoolDir=/srv/spool\n")
    agent.skip(61)
    assert agent.page().jobids() == ["4"]


@pytest.mark.parametrize(
    ("hostname", "settings", "own"),
    [
        ("node1", "SlurmdSpoolDir=/shared/%h", ["node1"]),
        ("node1.example.org", "SlurmdSpoolDir=/shared/%h", ["node1"]),
        ("node9", "SlurmdSpoolDir=/shared/%h", []),
        ("node1", "SlurmdSpoolDir=/shared/%n", ["node1"]),
        ("node9", "SlurmdSpoolDir=/shared/%n", []),
        ("node1", "SlurmdSpoolDir=/shared/%n\nNodeName=node[1-7]", ["node1"]),
        ("node1", "SlurmdSpoolDir=/shared/%n\nNodeName=a,b NodeHostname=node7,node1", ["b"]),
        ("node1", "SlurmdSpoolDir=/shared/%n\nNodeName=a,b NodeHostname=node1", ["a", "b"]),
    ],
)
def test_a_shared_spool_shows_only_this_hosts_jobs(v2, start, hostname, settings, own):
    v2.write("etc/hostname", hostname)
    v2.write("etc/slurm/slurm.conf", settings)
    jobs = {"node1": "1", "node7": "2", "a": "3", "b": "4"}
    for name, jobid in jobs.items():
        list_job(v2, f"shared/{name}", jobid)
    assert start(v2).page().jobids() == [jobs[name] for name in own]


def test_the_prolog_tells_which_spool_is_that_of_a_node_named_unlike_its_host(v2, start):
    v2.write("etc/slurm/slurm.conf", "SlurmdSpoolDir=/shared/%n\n")
    list_job(v2, "shared/cloud1", 1)
    list_job(v2, "shared/cloud2", 2)
    agent = start(v2)
    assert agent.page().jobids() == []
    v2.slurm.prolog(3, SLURMD_NODENAME="cloud2")
    agent.wait(0.2)
    assert agent.page().jobids() == ["2", "3"]


def test_the_first_prolog_tells_a_running_agent_of_another_prefix(v2, start):
    v2.write("opt/slurm/etc/slurm.conf", "ClusterName=lab\nSlurmdSpoolDir=/opt/slurm/spool\n")
    list_job(v2, "opt/slurm/spool", 4)
    agent = start(v2)
    v2.slurm.prolog(5, SLURM_CONF="/opt/slurm/etc/slurm.conf")
    agent.wait(0.2)
    page = agent.page()
    assert page.jobids() == ["4", "5"]
    assert page.value("jobmeter_node_info", node="node1", cluster="lab") == 1


def test_the_prologs_slurm_conf_outranks_one_left_in_etc(slurm_gpu_node):
    node = slurm_gpu_node
    node.write("opt/slurm/etc/slurm.conf", "ClusterName=own\nNodeName=node1 Gres=gpu:4\n")
    node.write("opt/slurm/etc/gres.conf", BY_MINOR)
    node.slurm.prolog(1, "0", SLURM_CONF="/opt/slurm/etc/slurm.conf")
    page = node.page()
    assert held(page, 1) == ["2"]
    assert page.value("jobmeter_node_info", node="node1", cluster="own") == 1
