"""docs/admins/setup.md word for word, and then a cluster that hides jobs. They come in order."""

import json
import re

import pytest

from tests.lab import history_service as service
from tests.lab.machine import SCRIPTS, Machine
from tests.support.paths import ROOT
from tests.support.scratch_root import package

MACHINES = [Machine("trixie", "v2")]
PAGE = ROOT / "docs/admins/setup.md"
SLURM_CONF = "/etc/slurm/slurm.conf"
SECRETS = r"alice|physics|plot-42|uid\W+1000"


@pytest.fixture(scope="module")
def site(bare_guest):
    """One host that is node, login host and `head`, with Slurm, Prometheus and no Prolog."""
    guest = bare_guest
    guest.run((SCRIPTS / "setup-slurmdbd").read_text(), timeout=1800)
    service.be_patient(guest)
    guest.run(f"""
        cp {guest.share(package("deb"))} /tmp
        echo '127.0.0.1 head' >>/etc/hosts
        sed -i /^PrologFlags=/d {SLURM_CONF}
        # This directory comes before the mask on the kernel's command line.
        install -D -m 644 -t /etc/systemd/system.control /usr/lib/systemd/system/prometheus.service
        systemctl daemon-reload; systemctl start prometheus""")
    guest.wait_until("curl -fs localhost:9090/-/ready", timeout=600)
    return guest


def test_the_five_steps_end_in_a_report(site):
    text = PAGE.read_text()
    assert re.findall(r"^## (\d)\. ", text, re.MULTILINE) == list("12345")
    for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if kind == "ini":
            site.run(f"cat >>{SLURM_CONF}", stdin=block)
        elif kind == "console":
            site.wait_until("[[ $(sinfo -h -p batch -o %t) == idle ]]")
            report = site.run(re.sub(r"(?m)^\$ ", "", block), user="alice")
        elif "doctor" in block:
            both = "count(up{job=~'jobmeter.*'} == 1) == 2 and on() count(hpc_node_cpus)"
            site.wait_until(
                f'promtool query instant http://localhost:9090 "{both}" | grep -q 2', timeout=600
            )
            print(said := site.run(block))
        else:
            site.run(block, timeout=1800)
    print(report)
    for words in (
        *("jobmeter.service is running", "jobmeter-cluster.service is running"),
        *("the hook is set up", "the history at http://head:9341 answers", "agents: 1 of 1"),
        *("Prometheus has metrics from the agents of node node1", "Prometheus evaluates"),
    ):
        assert re.search(f"^ok .*{words}", said, re.MULTILINE)
    assert re.search(r"CPU .*\n *Memory .* of 1\.0 GiB", report)
    assert "account physics" in report
    site.run("test -f /var/lib/grafana/dashboards/jobmeter/staff/job.json")


def test_an_ordinary_users_doctor_finds_no_fault(site):
    print(said := site.run("jobmeter doctor", user="bob"))
    # The guest also has Grid Engine installed, and never starts it.
    assert not re.findall(r"^warning +(?! |Grid Engine).*", said, re.MULTILINE)
    assert "the agent shows every job's user, account and name to private addresses" in said


def test_the_agent_cannot_see_a_history_that_began_after_it(site):
    inside = "nsenter -m -t $(systemctl show --value -p MainPID jobmeter)"
    assert site.run(f"test -f {service.DATABASE}; {inside} ls -A /var/lib/jobmeter") == ""


def everything_that_bob_can_get(site, jobids):
    agent, cluster = "curl -s localhost:9307", "curl -s localhost:9341"
    asks = [f"{agent}/{path}" for path in ("metrics", "", "api/v1/jobs", "api/v1/records")]
    asks += [f"{cluster}/{path}" for path in ("metrics", "metrics/jobs", "api/v1/history/jobs")]
    commands = ["jobs --json", "top --once", "top --once --no-agent", "metrics", "doctor"]
    commands += ["history --all", "history", "usage", "usage --by=account"]
    for jobid in jobids:
        asks += [f"{agent}/{path}={jobid}" for path in ("?job", "api/v1/records?jobid")]
        commands += [f"report {jobid}", f"report {jobid} --agent=localhost:9307"]
    asks += [f"jobmeter {command}" for command in commands]
    asks += ["grep -rs '' /run/jobmeter* /var/lib/jobmeter* /etc/jobmeter", "journalctl -q"]
    answers = {ask: site.attempt(ask, user="bob") for ask in asks}
    return {ask: done.stdout + done.stderr for ask, done in answers.items()}


def test_with_private_data_a_user_learns_nothing_of_anothers_jobs(site):
    site.run("sacctmgr -i add user jobmeter account=bio AdminLevel=Operator")
    site.configure_slurm(PrivateData="jobs")
    ended = site.sbatch("true", "--job-name=plot-42")
    running = site.sbatch("sleep 2h", "--job-name=plot-42")
    site.wait_for_job(running, "RUNNING")
    assert site.run("squeue -h", user="bob") == ""
    site.wait_until(f"curl -s localhost:9341/metrics | grep 'job_info{{jobid=\"{running}\"'")
    site.wait_until(f'curl -s localhost:9307/api/v1/records | grep \'"jobid":"{ended}"\'')
    answers = everything_that_bob_can_get(site, [ended, running])
    assert {ask: text for ask, text in answers.items() if re.search(SECRETS, text)} == {}
    assert f'hpc_job_info{{jobid="{running}"' in answers["curl -s localhost:9307/metrics"]
    own = json.loads(site.run(f"jobmeter report --json {running}", user="alice"))
    assert (own["name"], own["account"]) == ("plot-42", "physics")


def test_doctors_fix_gives_prometheus_the_owners_again(site):
    print(said := site.run("jobmeter doctor"))
    for fix in re.findall(r"fix: (sed .*ADDRESS_OF_PROMETHEUS.*)", said):
        site.run(fix.replace("ADDRESS_OF_PROMETHEUS", "127.0.0.9"), timeout=900)
    for port in (9307, 9341):
        site.wait_until(f"curl -s --interface 127.0.0.9 127.0.0.1:{port}/metrics | grep alice")
        assert "alice" not in site.run(f"curl -s 127.0.0.1:{port}/metrics")
