"""The RPM's scriptlets under a running systemd. The guest is Debian, with this machine's `rpm`."""

import os

from tests.lab.machine import Machine
from tests.lab.service import assert_serves, main_pid
from tests.support.scratch_root import output, package, with_libraries

MACHINES = [Machine("bookworm", "v1")]


def lend_rpm(guest):
    """A command line for it, with its own libraries and loader."""
    files = with_libraries("rpm")
    output("tar", "-chf", guest.shared / "rpm.tar", "/usr/lib/rpm", *files)
    guest.run("mkdir /opt/rpm; tar -xf /host/rpm.tar -C /opt/rpm; mv /opt/rpm/usr/lib/rpm /usr/lib")
    (loader,) = (file for file in files if "/ld-linux" in file)
    libraries = ":".join({f"/opt/rpm{os.path.dirname(file)}" for file in files})
    return f"/opt/rpm{loader} --library-path {libraries} /opt/rpm/usr/bin/rpm --nodeps"


def test_the_service_starts_restarts_and_goes_with_the_package(bare_guest):
    node = bare_guest
    rpm, file = lend_rpm(node), node.share(package("rpm"))
    node.run(f"{rpm} --install {file}; systemctl is-active jobmeter; systemctl is-enabled jobmeter")
    assert node.attempt("systemctl is-active jobmeter-cluster").stdout == "inactive\n"
    assert node.run("stat -c %U /run/jobmeter/{slurm,dcgm}").split() == ["root", "jobmeter"]
    node.wire_hook()
    jobid = node.sbatch("sleep 1h", "--mem=100")
    assert_serves(node, first := main_pid(node), jobid)

    node.write("/etc/sysconfig/jobmeter", "ARGS=--steps\n")
    node.run(f"{rpm} --reinstall {file}")
    assert main_pid(node) != first
    assert_serves(node, main_pid(node), jobid)
    assert "hpc_step_" in node.get()

    node.run(f"{rpm} --erase jobmeter")
    assert node.attempt("pgrep -u jobmeter").stdout == ""
    assert node.run("find /usr /etc/systemd -name '*jobmeter*'") == ""
    node.cancel_jobs()
    node.wait_for_job(node.sbatch("true"), "COMPLETED")
