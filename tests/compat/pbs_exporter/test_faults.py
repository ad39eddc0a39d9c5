"""Inputs that pbs_exporter gets wrong, and the behaviour that its dashboards rest on.

Faults 7, 8 and 25 concern pbsnodes: see test_nodes.py.
"""

import pwd
import re
import struct
import threading
import time

import pytest

from jobmeter.cgroup.inotify import Inotify
from tests.support.fake_node import MIB, write
from tests.support.fake_node.cgroups import V1_UNLIMITED
from tests.support.sample_jobs import sample_cgroup, sample_node, sample_pbs_file, sample_pbs_job

FLAG = "--metrics.schema=pbs_exporter"


def cgroup(page, name, **labels):
    return page.value(f"pbs_cgroup_{name}", **labels)


def info(page):
    (sample,) = page.find("pbs_job_info")
    return sample.labels


def jobids(page, name="pbs_cgroup_cpus"):
    return sorted(sample.labels["jobid"] for sample in page.find(name))


def with_every_controller(node):
    for size in (2048, 1048576):
        (node.rootfs / f"sys/kernel/mm/hugepages/hugepages-{size}kB").mkdir(parents=True)
    if node.version == "v2":
        return {
            "io.stat": "8:0 rbytes=4096 wbytes=8192 rios=1 wios=2 dbytes=0 dios=0",
            "pids.max": "max",
            "hugetlb.2MB.current": 4 * MIB,
            "hugetlb.2MB.max": 8 * MIB,
            "hugetlb.2MB.events": {"max": 3},
            "hugetlb.1GB.current": 0,
        }
    return {
        "blkio.throttle.io_service_bytes": "8:0 Read 4096\n8:0 Write 8192\nTotal 12288",
        "blkio.throttle.io_serviced": "8:0 Read 1\n8:0 Write 2\nTotal 3",
        "pids.max": "max",
        "hugetlb.2MB.usage_in_bytes": 4 * MIB,
        "hugetlb.2MB.max_usage_in_bytes": 6 * MIB,
        "hugetlb.2MB.failcnt": 3,
        "hugetlb.1GB.usage_in_bytes": 0,
    }


def test_the_families_of_a_compute_node(node):
    sample_pbs_job(node, files=with_every_controller(node))
    page = node.page(FLAG)
    kinds = dict(re.findall(r"^# TYPE pbs_(\S+) (\S+)$", page.text, re.MULTILINE))
    assert len(kinds) == 43  # and pbs_job_end_time, once a job has ended
    gauges_named_as_counters = {"cgroup_io_rios_total", "cgroup_io_wios_total"}
    counters = {name for name in kinds if name.endswith("_total")} - gauges_named_as_counters
    assert {name for name, kind in kinds.items() if kind == "counter"} == counters
    expected = {
        "cpus": 3,
        "cpu_user_seconds_total": 10.1,
        "mem_usage_bytes": 100 * MIB,
        "mem_limit_bytes": 200 * MIB,
        "mem_wss_bytes": 70 * MIB,
        "mem_active_anon_bytes": 11 * MIB,
        "mem_inactive_anon_bytes": 45 * MIB,
        "mem_active_file_bytes": 12 * MIB,
        "mem_inactive_file_bytes": 30 * MIB,
        "mem_swap_usage_bytes": 3 * MIB,
        "mem_swap_limit_bytes": 50 * MIB,
        "pid_usage": 1,
        "thread_usage": 2,
        "io_rbytes_bytes": 4096,
        "io_wbytes_bytes": 8192,
        "io_rios_total": 1,
        "io_wios_total": 2,
        "hugetlb_failcnt_total": 3,
    }
    assert {name: cgroup(page, name, jobid=7, runcount=1) for name in expected} == expected
    assert cgroup(page, "hugetlb_usage_bytes", hugetlb_pagesize="2MB") == 4 * MIB
    assert cgroup(page, "hugetlb_usage_bytes", hugetlb_pagesize="1GB") == 0


@pytest.mark.parametrize("walltime", [None, "00:01:00"])
def test_fault_1_a_job_with_no_wall_time_or_past_it_stays(v1, start, walltime):
    sample_pbs_job(
        v1, attributes={"Resource_List.walltime": walltime, "stime": int(time.time()) - 9000}
    )
    agent = start(v1, FLAG)
    agent.pass_time(3600)
    page = agent.page()
    assert (info(page)["state"], jobids(page)) == ("R", ["7"])
    assert page.value("pbs_job_requested_walltime") == (60 if walltime else 0)


def test_fault_2_two_devices_of_one_major_are_summed(v2):
    lines = ["8:0 rbytes=1 wbytes=2 rios=3 wios=4", "259:0 rbytes=7", "8:16 rbytes=10 wios=40"]
    sample_pbs_job(v2, files={"io.stat": "\n".join(lines)})
    page = v2.page(FLAG)
    assert cgroup(page, "io_rbytes_bytes", major=8) == 11
    assert cgroup(page, "io_wios_total", major=8) == 44
    assert cgroup(page, "io_rbytes_bytes", major=259) == 7


def test_fault_3_an_orphan_beside_its_job(v1):
    sample_cgroup(v1, f"{sample_pbs_job(v1).path}.orphan", {"memory.usage_in_bytes": 1})
    assert cgroup(v1.page(FLAG), "mem_usage_bytes") == 100 * MIB


@pytest.mark.parametrize(("hostname", "is_primary", "cpus"), [("n1", False, 2), ("n10", True, 5)])
def test_fault_4_a_host_whose_name_begins_anothers(tmp_path, hostname, is_primary, cpus):
    node = sample_node(tmp_path, "v1", hostname)
    hosts = "n10.example.org:15002/0*5+n1.example.org:15002/0*2"
    sample_pbs_job(
        node, attributes={"exec_host2": hosts, "exec_vnode": "(n10[0]:ncpus=5)+(n1[0]:ncpus=2)"}
    )
    page = node.page(FLAG)
    assert len(page.find("pbs_job_info")) == len(page.find("pbs_job_requested_ncpus")) == is_primary
    assert page.value("pbs_job_allocated_ncpus") == cpus


@pytest.mark.parametrize("hostname", ["n1", "n1.example.org"])
@pytest.mark.parametrize(("vnode", "label"), [("n1", ""), ("n1[12]", "12"), ("n1_0", "n1_0")])
def test_fault_5_allocations_on_vnodes_of_any_name(tmp_path, hostname, vnode, label):
    node = sample_node(tmp_path, "v1", hostname)
    sample_pbs_job(node, attributes={"exec_vnode": f"({vnode}:ncpus=4:mem=1gb:nfpgas=2)"})
    page = node.page(FLAG)
    assert page.value("pbs_job_allocated_ncpus", vnode=label) == 4
    assert page.value("pbs_job_allocated_memory", vnode=label) == 1 << 30
    assert page.value("pbs_job_allocated_nfpgas", vnode=label) == 2
    assert (info(page)["vnode"], info(page)["node"]) == (label, hostname)


def test_fault_6_every_chunk_counts(v1):
    select = '1:ncpus=2:ngpus=1:note="a+9:ngpus=9"+3:ncpus=8:ngpus=2:nfpgas=1'
    sample_pbs_job(v1, attributes={"schedselect": select})
    page = v1.page(FLAG)
    requested = [page.value(f"pbs_job_requested_{name}") for name in ("nodes", "ngpus", "nfpgas")]
    assert requested == [4, 7, 3]


def test_fault_9_shared_memory_and_mapped_files(node):
    sample_pbs_job(node)
    page = node.page(FLAG)
    assert cgroup(page, "mem_file_mapped_bytes") == 5 * MIB
    assert cgroup(page, "mem_shmem_bytes") == 16 * MIB


def test_fault_10_the_working_set_does_not_wrap(node):
    usage = "memory.current" if node.version == "v2" else "memory.usage_in_bytes"
    sample_pbs_job(node, files={usage: 29 * MIB})
    assert cgroup(node.page(FLAG), "mem_wss_bytes") == 0


def test_fault_11_cpu_time_without_the_cpu_controller(v2):
    sample_pbs_job(v2, files={"cgroup.controllers": "memory"})
    assert cgroup(v2.page(FLAG), "cpu_usage_seconds_total") == 12.345678


@pytest.mark.parametrize(("flag", "vnode", "cpus"), [("", "(n1:ncpus=2)", 2), ("no-", None, 8)])
def test_fault_12_an_empty_cpuset(v2, flag, vnode, cpus):
    files = {"cpuset.cpus": "", "cpuset.cpus.effective": "0-7"}
    sample_pbs_job(v2, attributes={"exec_vnode": vnode}, files=files)
    assert cgroup(v2.page(FLAG, f"--{flag}job.enabled"), "cpus") == cpus


def test_fault_13_cpu_time_keeps_its_fractions(v1):
    sample_pbs_job(v1)
    page = v1.page(FLAG)
    assert cgroup(page, "cpu_usage_seconds_total") == 12.345678901
    assert cgroup(page, "cpu_system_seconds_total") == 2.24


def test_fault_14_subjob_zero_on_v2(v2):
    for jobid, name in (("7[0]", "7.1"), ("7[1]", "7.2"), ("8", "8.1")):
        sample_pbs_job(v2, jobid, directory=f"pbs_jobs.service/jobs/{name}")
    assert jobids(v2.page(FLAG)) == ["7[0]", "7[1]", "8"]


def test_fault_15_a_server_name_that_starts_with_digits(v1):
    sample_pbs_job(v1, "123", directory="pbs_jobs.service/jobid/123.10srv")
    assert jobids(v1.page(FLAG)) == ["123"]


def test_fault_16_no_swap_accounting(v1):
    names = ("usage_in_bytes", "limit_in_bytes", "failcnt")
    sample_pbs_job(v1, files={f"memory.memsw.{name}": None for name in names})
    page = v1.page(FLAG)
    assert cgroup(page, "mem_usage_bytes") == 100 * MIB
    assert cgroup(page, "mem_swap_usage_bytes") == cgroup(page, "mem_swap_limit_bytes") == 0
    assert not page.errors()


def test_fault_17_another_mount_point_and_prefix(tmp_path):
    v1 = sample_node(tmp_path, "v1", cpuacct="cpuacct")
    sample_pbs_job(v1, directory="batch.service/jobid/7.srv")
    assert cgroup(v1.page(FLAG), "cpu_user_seconds_total", jobid=7) == 10.1


def test_fault_18_no_memory_limit_stays_above_1e18(v1, v2):
    limits = ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes")
    sample_pbs_job(v1, files=dict.fromkeys(limits, V1_UNLIMITED))
    sample_pbs_job(v2, files=dict.fromkeys(("memory.max", "memory.swap.max"), "max"))
    for node, memory, swap in ((v1, V1_UNLIMITED, 0), (v2, 2**64, 2**64)):
        page = node.page(FLAG)
        assert float(cgroup(page, "mem_limit_bytes")) == memory
        assert float(cgroup(page, "mem_swap_limit_bytes")) == swap


def test_fault_19_child_cgroups_count_and_get_no_series(v1):
    sample_cgroup(
        v1, f"{sample_pbs_job(v1).path}/1", {"cgroup.procs": "201\n202", "tasks": "201\n202"}
    )
    page = v1.page(FLAG)
    assert (cgroup(page, "mem_pgfault_total"), cgroup(page, "mem_pgmajfault_total")) == (900, 9)
    assert (cgroup(page, "pid_usage"), cgroup(page, "thread_usage")) == (3, 4)


def test_fault_20_a_job_whose_file_goes_while_it_says_running(node, start):
    job = sample_pbs_job(node)
    agent = start(node, FLAG, "--job.linger=10m")
    assert agent.page().value("pbs_job_end_time") is None
    before = int(time.time())
    job.remove()
    assert not jobids(agent.page())  # pbs_cgroup_* do not linger

    (node.pbs.spool / "7.srv.JB").unlink()
    page = agent.page()
    assert info(page)["state"] == "E"
    assert before <= page.value("pbs_job_end_time") <= time.time()
    agent.pass_time(50)
    assert agent.page().find("pbs_job_info")
    agent.pass_time(11)
    assert "pbs_job_" not in agent.page().text


def test_fault_20_a_suspended_job_has_not_ended(v1):
    sample_pbs_job(v1, attributes={"substate": 43, "job_state": "S"})
    page = v1.page(FLAG)
    assert (info(page)["state"], page.value("pbs_job_end_time")) == ("S", None)


@pytest.mark.parametrize("header", [896, 968, 1096, 1400])
def test_fault_21_an_odd_attribute_or_header_costs_no_job(v1, header):
    odd = {"Resource_List.mem": "100mw", "Resource_List.ncpus": "many", "session_id": "?"}
    v1.pbs.layout["header"] = header - 72  # which the first record's preamble fills
    sample_pbs_job(v1, attributes=odd)
    page = v1.page(FLAG)
    assert page.value("pbs_job_requested_memory") == 800 * MIB
    assert page.value("pbs_job_requested_ncpus") == 3  # from schedselect
    assert info(page)["username"] == "alice"


def test_fault_22_bytes_that_crash_the_other_program(v1):
    sample_pbs_job(v1, attributes={"Job_Name": b'a"\\\n\xe6\xad', "Resource_List.walltime": "90"})
    sample_pbs_job(v1, "8")
    broken = bytearray((v1.pbs.spool / "8.srv.JB").read_bytes())
    broken[1100:1104] = struct.pack("<i", -5)
    (v1.pbs.spool / "8.srv.JB").write_bytes(broken[:1200])
    page = v1.page(FLAG)
    assert info(page)["name"] == 'a"\\\n\ufffd'
    assert page.value("pbs_job_requested_walltime") == 90
    assert jobids(page) == ["7", "8"]
    assert page.errors().keys() == {"pbs"}


def test_fault_23_a_directory_that_hangs_holds_up_no_scrape(v1, start, monkeypatch):
    answer, asked = threading.Event(), []

    def look_up(name):
        asked.append(name)
        answer.wait()
        if len(asked) > 1:
            raise KeyError(name)
        return pwd.struct_passwd((name, "x", 5005, 5005, "", "/", ""))

    monkeypatch.setattr(pwd, "getpwnam", look_up)
    sample_pbs_job(v1, attributes={"euser": "remote"})
    agent = start(v1, FLAG, nss_timeout=0.1)
    assert (info(agent.page())["username"], info(agent.page())["uid"]) == ("remote", "")
    answer.set()
    while not info(agent.page())["uid"]:
        agent.pass_time(2)
        time.sleep(0.05)
    assert asked == ["remote"]
    agent.pass_time(7200)  # the answer is forgotten, and the next look-up fails
    sample_pbs_file(v1, "7", {"euser": "remote"})
    assert info(agent.page())["uid"] == "5005"


def test_fault_24_a_job_whose_inotify_events_were_lost(v1, start, monkeypatch):
    sample_pbs_job(v1)
    agent = start(v1, FLAG)
    monkeypatch.setattr(Inotify, "deliver", lambda _: True)
    sample_pbs_job(v1, "8")
    assert jobids(agent.page(), "pbs_job_info") == ["7"]
    agent.pass_time(61)
    page = agent.page()
    assert jobids(page) == jobids(page, "pbs_job_info") == ["7", "8"]


def test_fault_26_what_differs_between_v1_and_v2(node):
    sample_pbs_job(node, files=with_every_controller(node))
    sample_pbs_job(node, "8", files={"pids.max": 512})
    page = node.page(FLAG)
    assert [cgroup(page, "pid_limit", jobid=jobid) for jobid in (7, 8)] == [0, 512]
    # These two stay as they are in each site's history.
    rss, huge = {"v1": (40, 6), "v2": (45, 8)}[node.version]
    assert cgroup(page, "mem_rss_bytes", jobid=7) == rss * MIB
    assert cgroup(page, "hugetlb_max_bytes") == huge * MIB


def test_a_rerun_replaces_the_earlier_run_at_once(node, start):
    job = sample_pbs_job(node)
    agent = start(node, FLAG, "--metrics.schema=native")
    job.remove()
    (node.pbs.spool / "7.srv.JB").unlink()
    assert info(agent.page())["runcount"] == "1"
    sample_pbs_job(node, attributes={"run_count": 2})
    page = agent.page()
    assert {s.labels.get("runcount") for s in page.samples if "pbs_" in s.name} == {"2", None}
    assert page.value("pbs_job_run_count_total") == 2
    assert len(page.find("hpc_job_info")) == 2


def test_a_cgroup_with_no_job_file_shows_only_without_the_job_collector(v1):
    sample_pbs_job(v1)
    sample_cgroup(v1, "pbs_jobs.service/jobid/8.srv")
    sample_cgroup(v1, "slurm/uid_4001/job_9")
    assert jobids(v1.page(FLAG)) == ["7"]
    page = v1.page(FLAG, "--no-job.enabled")
    assert [s.labels for s in page.find("pbs_cgroup_cpus")] == [
        {"jobid": jobid, "runcount": ""} for jobid in "78"
    ]
    assert "pbs_job_" not in page.text
    assert "pbs_cgroup_" not in v1.page(FLAG, "--no-cgroup.enabled").text


def test_a_missing_controller_reads_zero(v1):
    sample_pbs_file(v1, "7")
    for controller in ("cpuset", "memory"):
        (v1.cgroups / controller).rmdir()
    write(v1.cgroups / "cpu,cpuacct/pbs_jobs.service/jobid/7.srv/cgroup.procs", "101\n")
    write(v1.cgroups / "cpu,cpuacct/pbs_jobs.service/jobid/7.srv/tasks", "101\n")
    served = [s for s in v1.page(FLAG).samples if s.name.startswith("pbs_cgroup_")]
    assert len(served) == 21
    assert {s.value for s in served if "_mem_" in s.name} == {0}
