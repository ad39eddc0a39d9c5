"""Who may run the installed launcher, and what the agent behind it gets."""

import json
import os
import re
import subprocess
import urllib.request
from contextlib import contextmanager

import pytest

from tests.support import recordings
from tests.support.scratch_root import (
    DAC_READ_SEARCH,
    LAUNCHER,
    SYS_PTRACE,
    capabilities,
    holding,
    output,
    serving,
)

NODE = "pbs-23.06.06-v1"
ROOTFS = "--path.rootfs=/node"


@pytest.fixture(scope="module", autouse=True)
def node(scratch):
    recordings.unpack(NODE, scratch / "node")


@contextmanager
def agent(scratch, user="jobmeter", prefix=(), **options):
    """The /proc directory of a running agent."""
    with serving(scratch, user, *prefix, LAUNCHER, **options) as (process, _):
        yield process


def refusal(scratch, user, *words):
    done = subprocess.run(scratch.command(user, *words), capture_output=True, text=True, timeout=60)
    assert done.returncode
    return done.stderr


@pytest.mark.parametrize("caller", ["jobmeter", "root"])
def test_every_thread_is_jobmeters_and_holds_the_one_capability(scratch, caller):
    with agent(scratch, caller) as process:
        statuses = [file.read_text() for file in process.glob("task/*/status")]
    assert len(statuses) > 1
    for status in statuses:
        assert capabilities(status) == holding(DAC_READ_SEARCH)
        assert re.search(r"Uid:(.*)", status)[1].split() == [scratch.ids("jobmeter")[0]] * 4


def test_sys_ptrace_alone_is_taken_where_the_caller_grants_it(scratch):
    with agent(scratch, setpriv=["--inh-caps=+sys_ptrace,+net_raw"]) as process:
        held = capabilities((process / "status").read_text())
    assert held == holding(DAC_READ_SEARCH | SYS_PTRACE)


def test_only_the_launcher_reads_the_spool(scratch):
    def users(caller, *command, **options):
        words = scratch.command(caller, *command, "jobs", "--json", ROOTFS, **options)
        jobs = json.loads(output(*words))
        assert jobs
        return {job.get("user") for job in jobs}

    assert "alice" in users("root", LAUNCHER)
    assert "alice" in users("jobmeter", LAUNCHER, setpriv=["--inh-caps=+dac_read_search"])
    assert users("jobmeter", LAUNCHER) == users("jobmeter", "jobmeter") == {None}


@pytest.mark.parametrize(
    "words",
    [
        [LAUNCHER, "doctor", "--path.rootfs=/tmp/trap"],
        [LAUNCHER, "doctor", "--path.rootfs", "/tmp/trap"],
        [LAUNCHER, "doctor", "--hostname=../x"],
        [LAUNCHER, "--web.config.file=/tmp/trap/etc/hostname"],
        ["env", "SLURM_CONF=/tmp/trap/etc/hostname", LAUNCHER, "doctor"],
        ["env", "SGE_ROOT=/tmp/trap", LAUNCHER, "doctor"],
        ["pbs_exporter", "@/tmp/trap/etc/hostname"],
    ],
)
def test_an_ordinary_caller_cannot_turn_the_capability_on_a_file(scratch, words):
    (secret := scratch / "etc/secret").write_text("sesame: open\n")
    secret.chmod(0o600)
    if not (link := scratch / "tmp/trap/etc/hostname").is_symlink():
        link.parent.mkdir(parents=True)
        link.symlink_to("../../../etc/secret")
    done = subprocess.run(scratch.command("jobmeter", *words), capture_output=True, text=True)
    assert "could choose the files that it reads" in done.stderr
    assert "sesame" not in done.stdout + done.stderr


@pytest.mark.parametrize("program", [LAUNCHER, "/usr/bin/pbs_exporter", "/usr/bin/cgroup_exporter"])
def test_a_user_outside_the_group_cannot_run_it(scratch, program):
    assert "Permission denied" in refusal(scratch, "alice", "env", program, "--version")


@pytest.mark.parametrize(
    "words", [["cluster"], ["scrape-config"], ["report", "1"], ["doctor", "--cluster"], [""]]
)
def test_commands_that_run_other_programs_are_refused(scratch, words):
    assert "starts only the agent" in refusal(scratch, "jobmeter", LAUNCHER, *words)


def test_pythons_own_flags_never_reach_it(scratch):
    assert "unrecognized arguments: -c" in refusal(scratch, "jobmeter", LAUNCHER, "-c", "print()")


def test_neither_variables_nor_the_directory_choose_code(scratch):
    mine = scratch / "tmp/mine"
    mine.mkdir()
    for name in ("jobmeter", "argparse", "sitecustomize"):
        (mine / f"{name}.py").write_text("raise SystemExit('ran')")
    (mine / "pyvenv.cfg").write_text("home = /tmp/mine\n")
    names = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "OPENSSL_CONF", "PATH", "SLURM_CONF")
    prefix = ["env", *(f"{name}=/tmp/mine" for name in names)]
    with agent(scratch, prefix=prefix, cwd="/tmp/mine") as process:
        environment = (process / "environ").read_text().split("\0")
    assert [entry for entry in environment if "mine" in entry] == ["SLURM_CONF=/tmp/mine"]
    assert len(environment) == 4


def test_a_program_that_the_agent_starts_has_no_capability(scratch):
    pbsnodes = scratch / "usr/bin/pbsnodes"
    pbsnodes.write_text(
        '#!/bin/sh\nwhile read -r line; do echo "$line"; done </proc/self/status >/tmp/status\n'
    )
    pbsnodes.chmod(0o755)
    flags = ["--node.enabled", "--no-cgroup.enabled", "--no-job.enabled"]
    with serving(scratch, "jobmeter", "pbs_exporter", *flags) as (_, url):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(f"{url}/metrics", timeout=60).close()
    assert capabilities((scratch / "tmp/status").read_text()) == holding(0)


def test_the_page_is_rendered_with_the_packages_libraries(scratch):
    with serving(scratch, "jobmeter", LAUNCHER) as (_, url):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(url, timeout=60) as response:
            assert b"No jobs." in response.read()


def test_without_the_file_capability_it_says_so_or_takes_an_ambient_one(scratch):
    attribute = os.getxattr(scratch / LAUNCHER, "security.capability")
    os.removexattr(scratch / LAUNCHER, "security.capability")
    try:
        granted = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search", "--nnp"]
        with agent(scratch, setpriv=granted) as process:
            assert capabilities((process / "status").read_text()) == holding(DAC_READ_SEARCH)
        assert "without cap_dac_read_search" in refusal(scratch, "jobmeter", LAUNCHER, "--bad")
    finally:
        os.setxattr(scratch / LAUNCHER, "security.capability", attribute)
