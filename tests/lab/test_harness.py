"""The guests are what their `Machine` says."""

from tests.lab.machine import Machine

MACHINES = [Machine("bookworm", "v2"), Machine("bookworm", "v1")]


def test_a_job_runs_as_its_user_in_the_named_hierarchy(guest):
    jobid = guest.sbatch("id -un; cat /proc/self/cgroup", "--output=/tmp/job.out")
    guest.wait_for_job(jobid, "COMPLETED")
    user, *cgroups = guest.run("cat job.out").splitlines()
    own = [line for line in cgroups if f"/job_{jobid}/" in line]
    assert user == "alice"
    assert own
    assert own[0].startswith("0::") == (guest.machine.cgroups == "v2")


def test_the_working_tree_is_installed(guest):
    where = guest.run("python3 -c 'import jobmeter.web.server as m; print(m.__file__)'")
    assert where.startswith("/usr/local/lib/")
