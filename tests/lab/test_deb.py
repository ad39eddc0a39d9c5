"""The deb of dist/ on a node with no network. The tests are one node's history, in order."""

import subprocess

import pytest

from jobmeter.schedulers.slurm.diagnosis import HOOK_LINE
from tests.lab.guest import CLUSTER_PORT, PAUSE
from tests.lab.machine import Machine
from tests.lab.service import assert_runs_as, assert_serves, main_pid, served
from tests.support import recordings
from tests.support.fake_node.gpus import MINORS
from tests.support.fake_node.nvml import Nvml, build_stand_in
from tests.support.scratch_root import (
    DAC_READ_SEARCH,
    LAUNCHER,
    SYS_PTRACE,
    output,
    package,
)
from tests.support.waiting import wait_for

MACHINES = [Machine("bookworm", "v1"), Machine("trixie", "v2")]

DROP_INS = "/etc/systemd/system/jobmeter.service.d"
FILE_CAPABILITY = "cap_dac_read_search=ep cap_sys_ptrace=ei"
# Inside the service, it tries the devices as NVIDIA's library would. With no driver behind it, a
# device that the unit allows answers ENXIO.
OPENS_DEVICES = """
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
__attribute__((constructor)) static void load(void) {
    setenv("NVML_STAND_IN", "/etc/nvml", 1);
    open("/dev/nvidia0", O_RDWR);
    fprintf(stderr, "nvidia0: %m\\n");
    open("/dev/vda", O_RDONLY);
    fprintf(stderr, "vda: %m\\n");
}
"""


@pytest.fixture(scope="module")
def node(bare_guest):
    bare_guest.run(f"apt-get install -y {bare_guest.share(package('deb'))}")
    return bare_guest


@pytest.fixture(scope="module")
def jobid(node):
    node.wire_hook()
    jobid = node.sbatch("sleep 2h", "--mem=100", "--job-name=steady")
    node.wait_for_job(jobid, "RUNNING")
    return jobid


def restart(node, flags=""):
    node.write("/etc/default/jobmeter", f'ARGS="{flags}"\n')
    node.run("systemctl daemon-reload; systemctl restart jobmeter")


def test_the_install_starts_the_agent_and_wires_nothing(node):
    node.run("systemctl is-active jobmeter; systemctl is-enabled jobmeter")
    assert node.attempt("systemctl is-active jobmeter-cluster").stdout == "inactive\n"
    assert node.attempt("systemctl is-enabled jobmeter-cluster").stdout == "disabled\n"
    assert node.run("stat -c '%a %U %G' /run/jobmeter/slurm") == "2750 root jobmeter"
    assert node.run(f"stat -c '%a %U %G' {LAUNCHER}") == "750 root jobmeter"
    assert HOOK_LINE in node.run(f"{LAUNCHER} doctor")
    print(node.run("systemd-analyze security jobmeter jobmeter-cluster | grep Overall"))


def test_it_shows_a_job_with_one_capability(node, jobid):
    assert_serves(node, main_pid(node), jobid)


def test_the_pages_process_starts_under_the_unit_and_has_no_capability(node, jobid):
    assert f"?job={jobid}" in node.get("/")
    status = node.run(f"cat /proc/$(pgrep -P {main_pid(node)})/status")
    assert "CapEff:\t0000000000000000" in status and "CapPrm:\t0000000000000000" in status


def test_a_jobs_owner_has_the_command_and_not_the_launcher(node, jobid):
    assert jobid in node.run("jobmeter jobs", user="alice").split()
    for program in (LAUNCHER, "/usr/bin/pbs_exporter", "/usr/bin/cgroup_exporter"):
        assert "Permission denied" in node.attempt(f"{program} --version", user="alice").stderr


def test_the_service_needs_no_extended_attribute(node, jobid):
    node.run(f"setcap -r {LAUNCHER}")
    try:
        restart(node)
        assert_serves(node, main_pid(node), jobid)
    finally:
        node.run(f"setcap '{FILE_CAPABILITY}' {LAUNCHER}")


def test_the_launcher_needs_no_systemd(node, jobid):
    node.run("systemctl stop jobmeter")
    pid = node.run(f"setsid {LAUNCHER} &>/dev/null </dev/null & echo $!", user="jobmeter")
    try:
        assert_serves(node, pid, jobid)
    finally:
        node.run(f"kill {pid}; tail --pid={pid} -f /dev/null; systemctl start jobmeter")


def test_the_watchdog_replaces_an_agent_that_stands_still(node, jobid):
    node.write(f"{DROP_INS}/quick.conf", "[Service]\nWatchdogSec=20\n")
    restart(node)
    pid = main_pid(node)
    node.run("sleep 30")
    assert main_pid(node) == pid
    node.run(f"rm {DROP_INS}/quick.conf; kill -STOP {pid}")
    wait_for(lambda: main_pid(node) not in (pid, "0"), "a new agent", timeout=240, pause=PAUSE)
    node.run("systemctl daemon-reload")
    assert_serves(node, main_pid(node), jobid)


def test_the_drop_in_adds_job_names(node, jobid):
    assert "name" not in served(node, "hpc_job_info", jobid=jobid).labels
    node.run(f"install -D -m 644 -t {DROP_INS} /usr/share/jobmeter/job-names.conf")
    try:
        restart(node)
        served(node, "hpc_job_info", jobid=jobid, name="steady")
        assert_runs_as(node, main_pid(node), "jobmeter", DAC_READ_SEARCH | SYS_PTRACE)
    finally:
        node.run(f"rm {DROP_INS}/job-names.conf")


def test_the_unit_lets_nvml_and_the_dcgm_mapping_work(node, tmp_path):
    (tmp_path / "opens.c").write_text(OPENS_DEVICES)
    library = build_stand_in(tmp_path, tmp_path / "opens.c") / "libnvidia-ml.so.1"
    Nvml(tmp_path / "nvml", library).set(MINORS.index(0), percent=40)
    node.run(f"""
        install -m 644 {node.share(library)} /usr/lib/
        install -m 644 {node.share(tmp_path / "nvml")} /etc/
        [[ -e /dev/nvidiactl ]] || mknod -m 666 /dev/nvidiactl c 195 255""")
    restart(node, "--gpu.dcgm-mapping.write=/run/jobmeter/dcgm")
    job = node.sbatch("sleep 1h", "--partition=gpu", "--gres=gpu:1")
    index = MINORS.index(0)
    assert served(node, "hpc_job_gpu_utilization_ratio", jobid=job, gpu=index).value == 0.4
    node.wait_until(f"[[ $(cat /run/jobmeter/dcgm/{index}) == {job} ]]")
    log = node.run("journalctl -u jobmeter")
    assert "nvidia0: No such device or address" in log
    assert "vda: Operation not permitted" in log
    node.run(f"scancel {job}; rm /dev/nvidiactl")


def test_cluster_mode_runs_with_no_capability(node, jobid):
    node.run("systemctl enable --now jobmeter-cluster")
    served(node, "hpc_queue_job_info", CLUSTER_PORT, jobid=jobid, name="steady")
    assert_runs_as(node, main_pid(node, "jobmeter-cluster"), "jobmeter", 0)
    node.run("systemctl disable --now jobmeter-cluster")


def test_a_unit_written_for_pbs_exporter_runs_after_the_migration_steps(node):
    recorded = "pbs-master-v1"
    flags = "--cgroup.root=/srv/pbs/sys/fs/cgroup --job.pbs_home=/srv/pbs/var/spool/pbs"
    archive = node.share(recordings.NODES / recorded / "node.tar.xz")
    node.run(
        f"mkdir -p /srv/pbs; python3 -m tarfile -e {archive} /srv/pbs; chmod -R go= /srv/pbs/var"
    )
    unit = f"[Service]\nUser=prometheus\nExecStart=/opt/prometheus/pbs_exporter {flags}\n"
    node.write("/etc/systemd/system/pbs_exporter.service", unit)

    node.run("systemctl disable --now jobmeter")
    change = "SupplementaryGroups=jobmeter\nAmbientCapabilities=CAP_DAC_READ_SEARCH\n"
    change += f"ExecStart=\nExecStart=/usr/bin/pbs_exporter {flags}"
    node.write("/etc/systemd/system/pbs_exporter.service.d/override.conf", f"[Service]\n{change}\n")
    node.run("systemctl daemon-reload; systemctl restart pbs_exporter")
    try:
        served(node, "pbs_job_info", username="alice")
        served(node, "pbs_cgroup_mem_usage_bytes")
        assert_runs_as(node, main_pid(node, "pbs_exporter"), "prometheus", DAC_READ_SEARCH)
    finally:
        node.run("systemctl stop pbs_exporter; systemctl enable --now jobmeter")


def test_cgroup_exporter_takes_its_socket_from_systemd(node, jobid):
    command = "/usr/bin/cgroup_exporter --config.paths=/slurm --web.systemd-socket"
    unit = f"[Service]\nUser=prometheus\nSupplementaryGroups=jobmeter\nExecStart={command}\n"
    unit += "AmbientCapabilities=CAP_DAC_READ_SEARCH\n"
    node.write("/etc/systemd/system/cgroup_exporter.service", unit)
    node.write("/etc/systemd/system/cgroup_exporter.socket", "[Socket]\nListenStream=9306\n")
    node.run("systemctl daemon-reload; systemctl start cgroup_exporter.socket")
    served(node, "cgroup_info", 9306, jobid=jobid, username="alice")
    node.run("systemctl stop cgroup_exporter.socket cgroup_exporter.service")


def test_an_upgrade_keeps_edited_settings_and_restarts(node, jobid, tmp_path):
    output("dpkg-deb", "--raw-extract", package("deb"), tmp_path / "next")
    output("sed", "-i", "s/^Version: .*/&+next/", tmp_path / "next/DEBIAN/control")
    subprocess.run(["dpkg-deb", "-Znone", "--build", tmp_path / "next"], check=True)
    restart(node, "--steps")
    before = main_pid(node)
    node.run(f"apt-get install -y {node.share(tmp_path / 'next.deb')}")
    assert node.run("cat /etc/default/jobmeter") == 'ARGS="--steps"'
    assert main_pid(node) != before
    assert_serves(node, main_pid(node), jobid)
    served(node, "hpc_step_cpu_usage_seconds_total", jobid=jobid, step="batch")
    assert "cap_dac_read_search" in node.run(f"getcap {LAUNCHER}")


def test_the_unit_lets_process_mode_work(node):
    node.cancel_jobs()
    no_cgroups = dict.fromkeys(("TaskPlugin", "JobAcctGatherType", "PrologFlags"))
    node.configure_slurm(ProctrackType="proctrack/linuxproc", **no_cgroups)
    job = node.sbatch("python3 -c 'import time; held = b\"x\" * (50 << 20); time.sleep(3600)'")
    served(node, "hpc_job_info", jobid=job, source="processes", user="alice")
    wait_for(
        lambda: served(node, "hpc_job_memory_anon_bytes", jobid=job).value > 50 << 20, "memory"
    )
    assert served(node, "hpc_job_cpu_usage_seconds_total", jobid=job).value > 0


def test_after_a_purge_jobs_run_and_the_node_is_not_drained(node, jobid):
    node.run(f"rm -rf {DROP_INS}; apt-get purge -y jobmeter")
    assert node.attempt("systemctl is-active jobmeter").stdout == "inactive\n"
    left = node.run("find /etc /usr /run /var/lib -name '*jobmeter*' ! -path '/run/systemd/*'")
    assert (left, node.run("ls -A /var/lib/jobmeter").split()[0]) == (
        "/var/lib/jobmeter",
        "history.db",
    )
    node.cancel_jobs()
    node.wait_for_job(node.sbatch("true"), "COMPLETED")
    node.wait_until("[[ $(sinfo -h -p batch -o %t) == idle ]]")
