"""Reports from a real agent, and the ways in which a server can be out of reach."""

import json
import socket
import time

import pytest

from jobmeter.views.node_usage import from_json
from jobmeter.views.report.recent import job_of
from jobmeter.web.client_config import read_config
from tests.support.exporters import JOBMETER, Exporter
from tests.support.fake_node import MIB
from tests.support.prometheus_server import start_prometheus
from tests.support.waiting import wait_for
from tests.views.staged import CLIENT_FILE as CONFIG
from tests.views.staged import PASSWORD, is_known

JOBSTATS_TOO = ("--metrics.schema=native", "--metrics.schema=jobstats")


def test_an_agent_tells_the_spike_that_killed_a_job(node, agent, command):
    def history():
        return json.loads(agent.get("/api/v1/jobs?jobid=7"))[0]["history"]["memory_bytes"]

    wait_for(lambda: history().count(100 * MIB) >= 2)
    node.slurm.cgroups[7].set(memory=400 * MIB, peak=400 * MIB, oom_kills=1)
    wait_for(lambda: 400 * MIB in history() and agent.page().job(7, "oom_kills_total"))
    prose = command.prose(7, f"--agent={agent.url}")
    assert "A process was killed by a memory spike to 400.0 MiB" in prose
    assert "Memory rose from 100.0 MiB to 400.0 MiB" in prose
    assert "#SBATCH --mem=896M" in prose
    assert "try the history" in command.error(8, f"--agent={agent.url}")


@pytest.mark.parametrize("has_state", [True, False])
def test_an_agent_gives_the_fullest_that_it_knows(node, command, has_state):
    start = int(time.time()) - 3000
    variables = {"SLURM_JOB_START_TIME": start, "SLURM_JOB_NUM_NODES": 4}
    node.slurm.prolog(20, SLURM_JOB_UID=1000, **variables)
    job = node.slurm.cgroup(20, cpu=3000, memory=100 * MIB, limit=16384 * MIB)
    node.slurm.task(job, 120)
    flags = [f"--path.rootfs={node.rootfs}", "--job.linger=1s", *["--no-state"] * (not has_state)]
    with Exporter([*JOBMETER, *flags]) as agent:
        asking = 20, f"--agent=127.0.0.1:{agent.port}"
        wait_for(lambda: agent.page().job(20, "nodes"))
        wait_for(lambda: "<polyline" in command.text(*asking, "--html"))
        live = command.json(*asking)
        job.remove()
        node.slurm.epilog(20, SLURM_JOB_EXIT_CODE2="0:0")
        wait_for(lambda: "20" not in agent.page().jobids())
        if has_state:
            ended = command.json(*asking)
        else:
            assert "no job 20" in command.error(*asking)
    assert live["runs"][0]["state"] == "running"
    assert live["runs"][0]["elapsed_seconds"] == pytest.approx(3030, abs=30)
    assert any(note.startswith("Plots cover the last") for note in live["notes"]) != has_state
    assert "The figures cover only 1 of its 4 nodes" in live["notes"][0]
    if has_state:
        assert (ended["runs"][0]["state"], ended["runs"][0]["cpu_seconds"]) == ("ended", 3000)
        assert ended["next_request"]["directives"] == []


def test_a_job_that_ends_in_an_agents_first_step_has_no_negative_span():
    history = {"step_seconds": 1, "end_time_seconds": 100.9, "memory_bytes": [5], "cpu_cores": [1]}
    job = {"jobid": "1", "start_time_seconds": 1, "end_time_seconds": 100, "history": history}
    assert "Plots cover the last 1s;" in job_of([from_json(job, "n1", 101)]).notes[-1]


def test_steps_that_a_node_took_for_two_runs_leave_doubt():
    job = {"jobid": "1", "run": "1", "uid": "7", "running": 0}
    times = [{"start_time_seconds": at, "end_time_seconds": at + 60} for at in (1000, 2000)]
    (run,) = job_of([from_json(job | each, "n1", 3000) for each in times]).runs
    assert (run.start, run.is_partial) == (2000, True)


@pytest.mark.parametrize(
    ("flags", "name"),
    [([], "node1"), (["--web.disable-exporter-metrics", *JOBSTATS_TOO], "127.0.0.1")],
)
def test_the_node_is_the_agents_and_not_where_a_tunnel_begins(node, command, flags, name):
    with Exporter([*JOBMETER, f"--path.rootfs={node.rootfs}", *flags]) as agent:
        wait_for(lambda: is_known(node, json.loads(agent.get("/api/v1/jobs"))))
        (run,) = command.json(7, f"--agent=127.0.0.1:{agent.port}")["runs"]
    assert run["nodes"][0]["node"] == name


@pytest.mark.parametrize(
    ("limit", "told", "state"),
    [(3000, "0:0", "out of time"), (9000, "0:0", "ended"), (9000, "3:0", "failed")],
)
def test_slurm_tells_exit_code_0_also_for_a_job_that_it_stopped(
    node, agent, command, limit, told, state
):
    start = int(time.time()) - 3030
    node.slurm.prolog(
        20, SLURM_JOB_UID=1000, SLURM_JOB_START_TIME=start, SLURM_JOB_END_TIME=start + limit
    )
    job = node.slurm.cgroup(20, cpu=3000)
    node.slurm.task(job, 120)
    wait_for(lambda: agent.page().job(20, "time_limit_seconds"))
    job.remove()
    node.slurm.epilog(20, SLURM_JOB_EXIT_CODE2=told)
    wait_for(lambda: agent.page().job(20, "exit_code") is not None)
    report = command.json(20, f"--agent={agent.url}")
    assert report["runs"][0]["state"] == state
    if state == "out of time":
        assert report["next_request"]["time_limit_seconds"] == 6000


@pytest.mark.parametrize(
    "config",
    [
        CONFIG,
        "\ufeff# ours\r\n\r\n" + CONFIG.replace("\n", "  \r\n"),
        CONFIG.replace(f"password: {PASSWORD}", "password_file: secret"),
        CONFIG.replace("ca_file: ca.pem", "insecure_skip_verify: True"),
        CONFIG + "  cert_file: null\nauthorization:\n#  credentials: old\n",
    ],
)
def test_tls_and_a_password(guarded_agent, command, config):
    url, folder = guarded_agent
    (folder / "secret").write_text(f"{PASSWORD}\r\n")
    (file := folder / "client.yml").write_text(config, newline="")
    assert command.json(7, f"--agent={url}", f"--http.config.file={file}")["user"] == "alice"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (CONFIG.replace(PASSWORD, "hunter2"), "the password is missing or wrong (401)"),
        (CONFIG.partition("tls_config")[0], "certificate verify failed"),
        (CONFIG.replace("ca.pem", "gone.pem"), "gone.pem: No such file"),
        (CONFIG.replace("ca.pem", "web.yml"), "ca_file"),
        (CONFIG.replace("username", "user"), "basic_auth.user is not supported"),
        (CONFIG.replace(PASSWORD, "'hunter2"), "line 6: found unexpected end of stream"),
        (CONFIG.replace(PASSWORD, "*hunter2"), "line 3: found undefined alias"),
        (CONFIG.replace(PASSWORD, "!hunter2!x"), "line 3: found undefined tag handle"),
        ("%YAML 1.3\n---\n" + CONFIG, "line 1: found incompatible YAML document"),
        (CONFIG + "  key_file: tls\n", "tls_config.cert_file is missing"),
        (CONFIG + "authorization:\n  credentials: hunter2\n", "exclude each other"),
        ("hunter2", "the file must hold"),
        ("http_headers: {Authorization: {values: [hunter2]}}", "jobmeter sets itself"),
        ("http_headers: {X-Key: hunter2}", "http_headers.X-Key must hold"),
        ("http_headers: {X-Key: {secrets: hunter2}}", "X-Key.secrets must be a list"),
        ("http_headers: {X-Key: {secrets: [hunter2é]}}", "one line of ASCII"),
        ("http_headers: {X-Key: {files: [web.yml, gone]}}", "gone: No such file"),
        ("http_headers: {X Key: {secrets: [hunter2]}}", "not the name of a header"),
    ],
)
def test_a_bad_client_file_is_named_without_its_secret(guarded_agent, command, config, message):
    url, folder = guarded_agent
    (file := folder / "client.yml").write_text(config)
    line = command.error(7, f"--agent={url}", f"--http.config.file={file}")
    assert message in line
    assert "hunter2" not in line


def test_a_header_has_its_values_its_secrets_and_its_files(tmp_path):
    (tmp_path / "tenant").write_text("\ufeffc\r\n")
    headers = "http_headers:\n  x-key:\n    values: [a]\n    secrets: [007]\n    files: [tenant]\n"
    (file := tmp_path / "client.yml").write_text(headers)
    assert read_config(file).headers == {"X-Key": "a, 007, c"}


def test_a_prometheus_behind_tls_and_a_password(guarded_agent, command):
    _, folder = guarded_agent
    (folder / "client.yml").write_text(CONFIG)
    with start_prometheus({}, [f"--web.config.file={folder}/web.yml"]) as server:
        asking = f"--prometheus=https://{server.address}", f"--http.config.file={folder}/client.yml"
        wait_for(lambda: "no job 7 at https://" in command.error(7, *asking))
        (folder / "client.yml").write_text(CONFIG.replace(PASSWORD, "wrong"))
        assert "(401)" in command.error(7, *asking)


def test_a_server_that_is_out_of_reach_gives_one_line(command, monkeypatch):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        monkeypatch.setenv("JOBMETER_PROMETHEUS", f"http://ann:hunter2@{address}/")
        refused = f"jobmeter report: cannot reach http://{address}: Connection refused"
        assert command.error(7) == refused
        ours.listen()
        assert command.error(7, "--timeout=100ms").endswith("timed out")


def test_the_wrong_kind_of_server_gives_one_line(agent, prometheus, command):
    assert "(404)" in command.error(7, f"--prometheus={agent.url}")
    assert "(404)" in command.error(7, f"--agent={prometheus.address}")
    assert "not a URL" in command.error(7, "--prometheus=ftp://")
