"""`jobmeter doctor` along the chain, from the service's flags to Prometheus."""

import datetime
import json
import logging
import re
import socket
import subprocess
from contextlib import contextmanager, suppress

import bcrypt
import pytest
import trustme

from jobmeter.cli.doctor.service import Service
from jobmeter.cli.main import main
from jobmeter.schedulers.slurm.diagnosis import HOOK_LINE
from tests.support.exporters import JOBMETER, free_port
from tests.support.fake_node import FakeNode
from tests.support.paths import ROOT
from tests.support.prometheus_server import run_prometheus, scrape_job
from tests.support.waiting import wait_for

TLS = "tls_server_config: {cert_file: node.pem, key_file: node.pem%s}\n"
USERS = f"basic_auth_users: {{a: '{bcrypt.hashpw(b'b', bcrypt.gensalt(4)).decode()}'}}\n"


@pytest.fixture
def node(tmp_path):
    node = FakeNode(tmp_path / "node")
    node.write("etc/slurm/slurm.conf", "ClusterName=lab\n")
    (node.rootfs / "var/spool/slurmd").mkdir(parents=True)
    return node


def doctor(node, *flags):
    command = [*JOBMETER, "doctor", f"--path.rootfs={node.rootfs}", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == ("FAILED" in done.stdout), done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout


@contextmanager
def service(node, *flags):
    """An agent that runs with the flags in the package's file."""
    port = free_port()
    flags = [f"--web.listen-address=127.0.0.1:{port}", *flags]
    node.write("etc/default/jobmeter", f'# It\'s ours.\r\nARGS="{" ".join(flags)}"\r\n')

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([*JOBMETER, f"--path.rootfs={node.rootfs}", *flags]) as process:
        try:
            wait_for(listens, "the agent")
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


def test_it_takes_the_services_flags_and_asks_the_service(node):
    (spool := node.rootfs / "elsewhere").mkdir()
    with service(node, f"--slurm.spool={spool}"):
        said = doctor(node)
    assert f"Slurm: spool {spool}\n" in said
    assert "the agent shows every job's user, account and name to only this host" in said
    assert "no history server is configured" in said
    assert re.search(r"FAILED +the agent does not answer on port \d+: Connection ref", doctor(node))


@pytest.mark.parametrize(
    ("text", "cause"), [('ARGS="--steps=7"', "--steps"), ('ARGS="', "No closing quotation")]
)
def test_a_mistake_in_the_services_flags(node, text, cause):
    node.write("etc/sysconfig/jobmeter", text)
    assert re.search(f"FAILED .*/etc/sysconfig/jobmeter: .*{cause}", doctor(node))


def test_the_fix_for_hidden_owners_is_a_line_that_works(node):
    node.write("etc/slurm/slurm.conf", "ClusterName=lab\nPrivateData=jobs\n")
    with service(node):
        (fix,) = re.findall(
            r"from everyone, including Prometheus\n +fix: (.*) && systemctl", doctor(node)
        )
        subprocess.run(fix.replace("ADDRESS_OF_PROMETHEUS", "10.0.0.5"), shell=True, check=True)
        assert "their owners only to 10.0.0.5/32" in doctor(node)


@pytest.mark.parametrize(
    ("name", "days", "more", "said"),
    [
        ("node1", 90, USERS, r"ok +TLS: .* is valid until .*\nok .* only callers with a password"),
        ("node1", 90, "mutual", r"ok +TLS: .*\nok .* only callers with a password or a cert"),
        ("node1", 9, "", r"warning +TLS: .* expires on .*\n.*\nok .* shows every job's user"),
        ("node1", -1, "", "FAILED +TLS: .* has expired"),
        ("other", 90, "", "warning +TLS: .* not valid for 'node1'"),
    ],
    ids=["password", "mutual", "soon", "expired", "another name"],
)
def test_tls(node, tmp_path, name, days, more, said):
    ends = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(days=days)
    issued = (authority := trustme.CA()).issue_cert(name, not_after=ends)
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "node.pem")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    mutual = ", client_auth_type: RequireAndVerifyClientCert, client_ca_file: ca.pem"
    (config := tmp_path / "web.yml").write_text(
        TLS % mutual if more == "mutual" else TLS % "" + more
    )
    with service(node, f"--web.config.file={config}"):
        assert re.search(said, told := doctor(node)), told


@pytest.mark.parametrize(
    ("wired", "said"),
    [
        ((), "not set up, so"),
        (("Epilog",), "not set up in the Prolog"),
        (("Prolog",), "no Epilog is known to call the hook"),
        (("Prolog", "Epilog"), "the hook is set up"),
    ],
)
def test_the_hook_must_be_in_both_scripts(node, wired, said):
    node.write("etc/slurm/site", (ROOT / "packaging/examples/prolog-epilog").read_text())
    node.write("etc/slurm/slurm.conf", "".join(f"{each}=/etc/slurm/site\n" for each in wired))
    if "Epilog" in wired:
        node.slurm.prolog(6), (node.slurm.hook_files / "6").unlink(), node.slurm.epilog(7)
    told = doctor(node)
    assert said in told
    assert (HOOK_LINE in told) == (len(wired) < 2)
    for setting in ("Prolog", "Epilog"):
        assert (f"{setting}=/etc/slurm/prolog-epilog" in told) == (setting not in wired)


def test_an_agent_that_another_unit_runs(node, monkeypatch, capsys):
    monkeypatch.setattr(Service, "_state", {"UnitFileState": "disabled", "Result": "success"})
    monkeypatch.setattr(logging.root, "handlers", [])
    node.write("etc/jobmeter/client.yml", "history: http://127.0.0.1:1\n")
    words = ["doctor", f"--path.rootfs={node.rootfs}"]
    with service(node) as address:
        main(words)
        assert "this host's jobs are not checked" in capsys.readouterr().out
        main([*words, f"--web.listen-address={address}"])
    said = capsys.readouterr().out
    assert "Slurm: spool" in said and "systemctl enable" not in said


def test_a_history_that_does_not_answer(node):
    node.write("etc/jobmeter/client.yml", f"history: http://127.0.0.1:{free_port()}\n")
    assert re.search("FAILED +the history: cannot reach .*: Connection refused", doctor(node))


def test_prometheus(node):
    with service(node) as address:
        ours = scrape_job("jobmeter", address)
        rules = [str(ROOT / "packaging/rules/*.yml")]
        with run_prometheus(ours, interval="1s", rule_files=rules) as server:
            server.wait("jobmeter_node_info")
            said = doctor(node, f"--prometheus={server.address}")
        assert "ok       Prometheus has metrics from the agents of node node1\n" in said
        assert "ok       Prometheus scrapes jobmeter every 1s\n" in said
        assert re.search(r"ok +Prometheus evaluates \d+ of", said)

        down = scrape_job("jobmeter", address, f"127.0.0.1:{free_port()}")
        slow = scrape_job("jobmeter-cluster", address, scrape_interval="5m")
        with run_prometheus(down, scrape_job("old", address), slow, interval="1s") as server:
            server.wait("count(jobmeter_node_info) > 1 and on() up == 0")
            node.write("etc/jobmeter/client.yml", json.dumps({"prometheus": server.address}))
            said = doctor(node)
    assert "scrapes node node1 twice" in said
    assert re.search(r"cannot scrape target 127.0.0.1:\d+: connection refused", said)
    assert "jobmeter-cluster every 5m, and so misses" in said
    assert "lacks jobmeter's recording rules" in said
    assert re.search("FAILED +Prometheus: cannot reach", doctor(node))
