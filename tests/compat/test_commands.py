"""The commands `pbs_exporter` and `cgroup_exporter`, run as a site's unit runs them."""

import http.client
import os
import socket
import subprocess

import pytest

from jobmeter.cli import agent, main
from tests.support.exporters import Exporter, free_port, installed, password
from tests.support.fake_node import MIB, write
from tests.support.pages import Page
from tests.support.sample_jobs import sample_cgroup, sample_pbs_job
from tests.support.sites import Site
from tests.support.waiting import wait_for

PROGRAMS = ("pbs_exporter", "cgroup_exporter")
HEAD_NODE = ("--node.enabled", "--no-cgroup.enabled", "--no-job.enabled")


def run(program, *flags):
    return subprocess.run([installed(program), *flags], capture_output=True, text=True, timeout=60)


def get(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.headers["Location"], response.read()
    finally:
        connection.close()


def test_a_compute_node_with_every_flag_of_pbs_exporter(v1):
    sample_pbs_job(v1)
    flags = ["--cgroup.enabled", "--cgroup.root", v1.cgroups, "--job.enabled", "--no-node.enabled"]
    flags += [f"--job.pbs_home={v1.pbs.spool.parents[1]}", "--scrape.timeout=10"]
    flags += ["--log.level=WARN", "--log.format=json"]
    with Exporter([installed("pbs_exporter"), *flags]) as exporter:
        page = exporter.page()
        assert page.value("pbs_cgroup_mem_usage_bytes", jobid=7, runcount=1) == 100 * MIB
        assert page.value("pbs_job_info", jobid=7, username="alice") == 1
        assert "hpc_job" not in page.text
        assert page.value("jobmeter_sampler_ticks_total") == 0

        sample_pbs_job(v1, "8")
        wait_for(lambda: exporter.page().find("pbs_cgroup_cpus", jobid=8, runcount=1))
        assert get(exporter.port, "/healthz") == (200, None, b"OK")
        for path in ("/", "/api/v1/jobs", "/metrics/", "/a/b?c"):
            assert get(exporter.port, path)[:2] == (302, "/metrics")
        exporter.process.terminate()
        assert exporter.process.wait(30) == 0


def test_the_native_schema_brings_sampling_and_its_routes(v1):
    sample_pbs_job(v1)
    flags = [f"--path.rootfs={v1.rootfs}", "--metrics.schema=native"]
    with Exporter([installed("pbs_exporter"), *flags]) as exporter:
        page = exporter.page()
        assert page.job(7, "cpus") == page.value("pbs_cgroup_cpus") == 3
        assert page.value("jobmeter_sampler_interval_seconds") >= 0.1
        assert b'"jobid":"7"' in exporter.get("/api/v1/jobs")


def test_a_head_node_needs_neither_directory_and_outlives_a_hanging_pbsnodes(tmp_path):
    site = Site(tmp_path).load("pbs-master-v1")
    flags = [*HEAD_NODE, "--cgroup.root=/missing", "--job.pbs_home=/missing", "--scrape.timeout=3"]
    environment = os.environ | {"PATH": str(site.bin)}
    with Exporter([installed("pbs_exporter"), *flags], env=environment) as exporter:
        page = wait_for(lambda: (page := exporter.page()).find("pbs_node_info") and page)
        assert page.value("pbs_node_ncpus", node="node3") == 64
        assert {s.name.split("_")[1] for s in page.samples if s.name[:4] == "pbs_"} == {"node"}
        assert "cgroups=none" in exporter.log()
        site.script("pbsnodes", "sleep 600")
        page = exporter.page()
        assert "pbs_node_ncpus" not in page.text
        assert page.value("jobmeter_collector_success", collector="node") == 0


@pytest.mark.parametrize(
    ("program", "flags", "cause"),
    [
        ("pbs_exporter", ["--cgroup.root=/missing", "--no-job.enabled"], "/missing"),
        ("pbs_exporter", ["--job.pbs_home=/missing"], "/missing"),
        ("pbs_exporter", ["--path.rootfs={empty}", "--no-job.enabled"], "sys/fs/cgroup is missing"),
        ("pbs_exporter", ["--path.rootfs={empty}", "--no-cgroup.enabled"], "spool/pbs is missing"),
        ("pbs_exporter", ["--job.pbs_home="], "--job.pbs_home: invalid directory"),
        ("pbs_exporter", ["--gpu.dcgm-mapping.write="], "write: invalid directory"),
        ("cgroup_exporter", ["--path.cgroup.root="], "--path.cgroup.root: invalid directory"),
        ("pbs_exporter", ["--scrape.timeout=5s"], "not a whole number"),
        ("pbs_exporter", ["--nodes.enabled"], "--nodes.enabled"),
        ("pbs_exporter", ["@/missing"], "@/missing: there is no such file"),
        ("pbs_exporter", ["@{empty}"], "Is a directory"),
        ("cgroup_exporter", [], "--config.paths is required"),
        ("cgroup_exporter", ["--config.paths=/slurm/../x"], "below the cgroup root"),
        ("cgroup_exporter", ["--config.paths=/sys/fs/cgroup/slurm"], "below the cgroup root"),
        ("cgroup_exporter", ["--config.paths=/slurm", "--collect.fullslurm"], "=jobstats"),
        ("cgroup_exporter", ["--config.paths=/slurm", "--path.proc.root=/missing"], "/missing"),
        ("cgroup_exporter", ["--config.paths=/slurm", "--web.systemd-socket"], "no socket"),
    ],
)
def test_a_mistake_is_one_line_and_status_1(tmp_path, program, flags, cause):
    flags = [flag.format(empty=tmp_path) for flag in flags]
    done = run(program, "--web.listen-address=127.0.0.1:0", *flags)
    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can hand out a capability")
def test_a_file_of_flags_is_not_read_by_the_capability(tmp_path):
    write(private := tmp_path / "private", "secret")
    private.chmod(0o600)
    as_agent = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    as_agent += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    if subprocess.run([*as_agent, "cat", private], capture_output=True).returncode:
        pytest.skip("this machine withholds cap_dac_read_search")
    words = [*as_agent, installed("pbs_exporter"), f"@{private}"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60)
    assert "that this user may read" in done.stderr
    assert "secret" not in done.stderr


def test_a_home_without_its_jobs_directory_is_only_logged(v1, tmp_path):
    flags = [f"--cgroup.root={v1.cgroups}", f"--job.pbs_home={tmp_path}"]
    with Exporter([installed("pbs_exporter"), *flags]) as exporter:
        assert "mom_priv/jobs" in exporter.log()


@pytest.mark.parametrize("program", PROGRAMS)
def test_help_and_version_go_to_standard_output(program):
    for flag, text in (
        ("--version", f"{program}, version "),
        ("--help", "--web.listen-address"),
        ("--help-long", {"pbs_exporter": "--job.enabled"}.get(program, "--config.paths")),
        ("--help-man", f".TH {program} 1"),
    ):
        done = run(program, flag)
        assert (done.returncode, done.stderr) == (0, "")
        assert text in done.stdout


@pytest.mark.parametrize(
    ("entry", "flags", "address"),
    [
        (main.pbs_exporter, ["--no-job.enabled"], ("", 9307)),
        (main.cgroup_exporter, ["--config.paths=/slurm"], [("", 9306)]),
        (main.cgroup_exporter, ["--metrics.schema=jobstats"], [("", 9306)]),
        (main.main, ["--metrics.schema=cgroup_exporter"], ("", 9306)),
        (main.main, ["--metrics.schema=jobstats", "--metrics.schema=native"], ("", 9307)),
        (main.main, ["--metrics.schema=jobstats", "--web.listen-address=:9307"], ("", 9307)),
    ],
)
def test_default_ports(v1, monkeypatch, entry, flags, address):
    def serve(parsed, built, *_):
        built.stop()
        return int(parsed.web_listen_address != address)

    monkeypatch.setattr(agent, "serve", serve)
    monkeypatch.setattr(main.logs, "configure", lambda *_: None)
    assert entry([f"--path.rootfs={v1.rootfs}", *flags]) == 0


def test_the_two_forms_of_cgroup_exporter_exclude_each_other(v1):
    schemas = ["--metrics.schema=jobstats", "--metrics.schema=cgroup_exporter"]
    done = v1.command("metrics", *schemas)
    assert (done.returncode, done.stdout) == (1, "")
    assert "choose one" in done.stderr


def test_cgroup_exporter_with_its_flags_and_two_addresses(v1, tmp_path):
    sample_cgroup(v1, "slurm/uid_4001/job_5")
    (tmp_path / "proc/101").mkdir(parents=True)
    (tmp_path / "proc/101/exe").symlink_to("/opt/solver")
    saved = "\ufeff# login nodes\r\n--collect.proc \r\n\r\n--web.disable-exporter-metrics"
    write(tmp_path / "flags", f"{saved}\n")
    second = free_port()
    flags = ["--config.paths", "/slurm", f"--path.cgroup.root={v1.cgroups}", f"@{tmp_path}/flags"]
    flags += [f"--path.proc.root={tmp_path}/proc", f"--web.listen-address=127.0.0.1:{second}"]
    flag, headers = password(tmp_path)
    with Exporter([installed("cgroup_exporter"), *flags, flag], headers) as exporter:
        assert exporter.page().value("cgroup_process_exec_count", exec="/opt/solver") == 1
    with Exporter([installed("cgroup_exporter"), *flags, "--web.config.file="]) as exporter:
        page = exporter.page()
        assert page.find("cgroup_info") and "/opt/solver" not in page.text
        assert all(sample.name.startswith("cgroup_") for sample in page.samples)
        assert get(second, "/metrics")[2].decode() == page.text
        for path in ("/", "/api/v1/jobs", "/other"):
            status, _, body = get(exporter.port, path)
            assert status == 200
            assert b'href="/metrics"' in body


def test_cgroup_exporter_on_a_socket_from_systemd(v1):
    sample_cgroup(v1, "slurm/uid_4001/job_5")
    flags = [f"--path.rootfs={v1.rootfs}", "--metrics.schema=jobstats", "--web.systemd-socket"]
    as_systemd = ["sh", "-c", 'LISTEN_FDS=1 LISTEN_PID=$$ exec "$@" 3<&0 </dev/null', "sh"]
    with (
        socket.create_server(("127.0.0.1", 0)) as passed,
        subprocess.Popen(
            [*as_systemd, installed("cgroup_exporter"), *flags], stdin=passed
        ) as server,
    ):
        try:
            assert Page(get(passed.getsockname()[1], "/metrics")[2]).value("cgroup_uid") == 4001
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("flag", "schema"),
    [
        ("--node.enabled", "pbs_exporter"),
        ("--no-job.enabled", "pbs_exporter"),
        ("--scrape.timeout=5", "pbs_exporter"),
        ("--collect.proc", "cgroup_exporter"),
        ("--config.paths=/slurm", "cgroup_exporter"),
        ("--web.disable-exporter-metrics", "jobstats"),
        ("--collect.fullslurm", "jobstats"),
    ],
)
def test_a_flag_without_its_schema_is_an_error(v1, flag, schema):
    done = v1.command("metrics", flag)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert f"--metrics.schema={schema}" in done.stderr
    assert v1.command("metrics", flag, f"--metrics.schema={schema}").returncode == 0


@pytest.mark.parametrize("command", [[], ["top"]])
def test_other_exporters_flags_have_a_help_of_their_own(command):
    usual, own = (run("jobmeter", *command, flag).stdout for flag in ("--help", "--help-compat"))
    assert "--help-compat" in usual
    for flag in ("--scrape.timeout", "--config.paths", "--collect.username"):
        assert (flag in usual, flag in own) == (False, True)
