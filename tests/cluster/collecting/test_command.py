"""`jobmeter cluster` and `doctor --cluster` themselves, with real agents on fake nodes."""

import multiprocessing
import os
import random
import resource
import time
from dataclasses import replace

import bcrypt
import psutil
import pytest
import trustme

from jobmeter.state.record_log import encode
from jobmeter.state.segments import Segments
from tests.support import hasty_cluster, sites
from tests.support.full_runs import full_run
from tests.support.simulated_agents import giving, host, reply
from tests.support.sites import jobmeter, serving
from tests.support.stored_runs import T0, verdict
from tests.support.waiting import wait_for

A, B, C = host(1), host(2), host(3)


def with_backlog(lab, jobs):
    """Two real agents that hold these many records, and the CPU seconds of each job."""
    runs = [full_run(random.Random(n), n, int(time.time()) - T0 - 3600) for n in range(jobs)]
    for first, address in enumerate((A, B)):
        own, node = runs[first::2], lab.node(address)
        segments = Segments(node.rootfs / "var/lib/jobmeter-agent/records")
        segments.append([encode(record) for _, record in own], time.time())
        lab.history.store_verdicts([replace(told, nodes=(address,)) for told, _ in own])
        lab.start_agent(node)
    lab.list_nodes(A, B)
    return {record["jobid"]: record["cpu_usage_seconds_total"] for _, record in runs}


def test_a_job_is_collected_with_tls_and_a_password(lab, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert(A).private_key_and_cert_chain_pem.write_to_path(tmp_path / "node.pem")
    hashed = bcrypt.hashpw(b"sesame", bcrypt.gensalt(4)).decode()
    (web := tmp_path / "web.yml").write_text(
        "tls_server_config: {cert_file: node.pem, key_file: node.pem}\n"
        f"basic_auth_users: {{cluster: '{hashed}'}}\n"
    )
    node = lab.node(A)
    node.slurm.prolog(7007)
    job = node.slurm.cgroup(7007, cpu=42)
    lab.list_nodes(lab.start_agent(node, f"--web.config.file={web}"))
    now = time.time() - T0
    lab.history.store_verdicts([verdict("7007", now - 5, now, nodes=(A,))])

    flags = [*lab.flags, f"--http.config.file={(config := tmp_path / 'agents.yml')}"]
    login, tls = (
        "basic_auth: {username: cluster, password: sesame}\n",
        "tls_config: {ca_file: ca.pem}",
    )
    for text, said in (
        (login, f"no records from {A}"),
        (login + "tls_config: {}", "TLS: unable to get local issuer certificate"),
        (login.replace("sesame", "wrong") + tls, "the password is missing or wrong (401)"),
        (login + tls, "agents: 1 of 1 serve their records"),
    ):
        config.write_text(text)
        assert said in jobmeter("doctor", "--cluster", *flags).stdout

    job.remove()
    node.slurm.epilog(7007)
    with serving(*flags) as served:
        page = served.wait(lambda page: page.total("jobmeter_cluster_records_stored_total"))
    assert lab.cpu_seconds() == {"7007": 42}
    assert not page.failing()


def test_kills_at_random_points_leave_each_job_once(lab):
    wanted, chance, counts = with_backlog(lab, 800), random.Random(1), [0]
    # Forked from a process that has made the imports, each start takes a tenth of the time.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([hasty_cluster.__name__])

    def stored():
        return lab.rows("SELECT count(*) FROM records")[0][0]

    while counts[-1] < len(wanted):
        process = context.Process(target=hasty_cluster.run, args=[lab.flags, os.environ["PATH"]])
        process.start()
        began = time.monotonic()
        try:
            wait_for(lambda: stored() > counts[-1], "progress", pause=0.02)
            # A page or two later, on a machine of any speed.
            time.sleep(chance.uniform(0, 0.15) * (time.monotonic() - began))
        finally:
            process.kill()
            process.join()
        counts.append(stored())
    assert counts[-1] == len(wanted)
    assert len(counts) > 3
    assert lab.cpu_seconds() == pytest.approx(wanted)


def test_a_disk_that_is_filled_and_freed_costs_no_job(lab):
    wanted = with_backlog(lab, 200)
    lab.list_nodes(off=[A, B])
    with serving(*lab.flags, "--cluster.interval=1s") as served:
        served.wait(lambda page: page.find("jobmeter_cluster_records_waiting"))
        (process,) = [each for each in psutil.Process().children() if "cluster" in each.cmdline()]
        limits = process.rlimit(resource.RLIMIT_FSIZE)
        process.rlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        lab.list_nodes(A, B)
        page = served.wait(lambda page: page.total("jobmeter_errors_total", source="history") > 1)
        assert "history" in page.failing()
        assert page.find("hpc_queue_jobs")
        assert lab.cpu_seconds() == {}
        process.rlimit(resource.RLIMIT_FSIZE, limits)
        wait_for(lambda: len(lab.cpu_seconds()) == len(wanted))
        served.wait(lambda page: not page.failing())
    assert lab.cpu_seconds() == pytest.approx(wanted)


def test_the_default_database_may_be_shared_or_out_of_reach(lab, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(sites, "harmless", list)
    lab.list_nodes(lab.agents.serve(A, giving([])))
    port, no_socket = f"--agent.port={lab.agents.port}", "--history.socket="
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path))
    with (
        serving(port, no_socket) as one,
        serving(port, no_socket, "--history.cluster=other") as two,
    ):
        for served in (one, two):
            served.wait(lambda page: page.total("jobmeter_cluster_agents", state="answering"))
    assert sorted(lab.rows("SELECT cluster FROM clusters")) == [("lab",), ("other",)]
    assert "level=warn" not in capfd.readouterr().err

    monkeypatch.setenv("STATE_DIRECTORY", f"{lab.database}/below-a-file")
    with serving(port, no_socket) as served:
        page = served.wait(lambda page: "history" in page.failing())
        assert page.find("hpc_queue_jobs")
        assert served.get("/healthz")[0] == 200
    assert "below-a-file/history.db is unavailable" in capfd.readouterr().err
    done = jobmeter("doctor", "--cluster", port)
    assert (done.returncode, "is not a directory" in done.stdout) == (0, True)


def test_doctor_names_the_agents_that_fail_and_writes_nothing(lab, agents, tmp_path):
    older, off = agents.serve(C, lambda query: reply(status=404)), agents.serve(host(4), giving([]))
    lab.list_nodes(agents.serve(A, giving([])), agents.dead(B), older, off=[off])
    said = jobmeter("doctor", "--cluster", *lab.flags).stdout
    assert f"history of the cluster lab: {lab.database} will be created" in said
    assert "agents: 1 of 3 serve" in said
    assert f"no records from {B}: Connection refused" in said
    assert f"no records from {C}: it keeps no records (404)" in said
    assert off not in agents.asked
    assert list(tmp_path.glob("history*")) == []

    with lab.history.reading() as connection:
        connection.exec_driver_sql("UPDATE jobmeter_format SET version_num = '99'")
    lab.history.close()
    before = {file: file.read_bytes() for file in tmp_path.glob("history*")}
    done = jobmeter("doctor", "--cluster", *lab.flags)
    assert (done.returncode, "from a newer release" in done.stdout) == (1, True)
    assert {file: file.read_bytes() for file in tmp_path.glob("history*")} == before


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--history.database=", "must be a path or a postgresql:// URL"),
        ("--history.retention=0", "must be above zero"),
        ("--history.cluster= ", "is not a name"),
        ("--http.config.file=missing.yml", "missing.yml: No such file"),
    ],
)
def test_a_mistake_in_a_flag_ends_the_command(lab, flag, said):
    done = jobmeter("cluster", "--web.listen-address=127.0.0.1:0", *lab.flags, flag)
    assert done.returncode
    assert said in done.stderr


def test_doctor_fails_where_the_scheduler_hides_jobs_and_an_agent_does_not(lab):
    hiding = lab.start_agent(lab.node(B), "--web.hide-owners", "--web.allow=127.0.0.0/8")
    lab.list_nodes(lab.start_agent(lab.node(A), "--no-state"), hiding)
    assert jobmeter("doctor", "--cluster", *lab.flags).returncode == 0
    lab.site.write("scontrol-config.txt", "ClusterName = lab\nPrivateData = jobs\n")
    lab.site.write("id.txt", "root\n")
    done = jobmeter("doctor", "--cluster", *lab.flags)
    assert done.returncode == 1
    assert f"anyone can read their owners on node {A}\n" in done.stdout
    assert "--web.hide-owners" in done.stdout
    assert jobmeter("doctor", "--cluster", *lab.flags, "--no-history").returncode == 1
