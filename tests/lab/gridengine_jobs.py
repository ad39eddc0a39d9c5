"""A Grid Engine node with jobs of every kind, and what its own commands say of them."""

import re
import shlex
from collections import defaultdict
from xml.etree import ElementTree

from tests.lab.machine import SCRIPTS
from tests.support import workload
from tests.support.waiting import wait_for

REPORTS = "/tmp/reports"
# Debian's wrappers around the commands take seconds under emulation.
SETTINGS = "export SGE_ROOT=/var/lib/gridengine PATH=/usr/lib/gridengine:$PATH\n"
WORK = f"/usr/local/bin/workload {REPORTS}"
# A job's name gives its owner, its options, its script and the reports that it writes.
JOBS = {
    "again": (
        "bob",
        "-r y",
        f'[ "$RESTARTED" != 0 ] || exit 99\n{WORK} again burn 6\nexit 3',
        ["again"],
    ),
    "parallel": (
        "alice",
        "-pe smp 2 -A physics -P climate -l h_rt=1:30:00,h_vmem=500M",
        f"{WORK} parallel children 1 2 6",
        ["parallel"],
    ),
    "sweep": (
        "bob",
        "-t 1-3:2 -l h_rt=7200,mem_free=100m",
        f"{WORK} sweep$SGE_TASK_ID burn 6",
        ["sweep1", "sweep3"],
    ),
    "forks": ("alice", "", f"{WORK} forks children 500 4 0.002", ["forks"]),
    "daemon": ("alice", "", f"exec {WORK} daemon daemon 10", ["daemon"]),
    "shared": ("bob", "-l h_rss=1G", f"{WORK} shared share 8 200", ["shared"]),
    "tight": (
        "alice",
        "-pe mpi 4 -masterq all.q@node1 -l h_rt=7000,h_vmem=400M",
        f"for host in node1 node2; do /usr/lib/gridengine/qrsh -inherit -nostdin $host "
        f"{WORK} tight-$host burn 6 & done; wait",
        ["tight-node1", "tight-node2"],
    ),
}


def command(guest, line, **options):
    return guest.run(SETTINGS + line, **options)


def shorten_wrappers(guest):
    """Debian's wrapper around each program runs `arch`, which starts dozens of others."""
    guest.write("/usr/share/gridengine/util/arch", "#!/bin/sh\necho lx-amd64\n", "755")


def prepare(guest):
    shorten_wrappers(guest)
    guest.run((SCRIPTS / "add-gridengine-host").read_text())
    guest.attempt(f"{SETTINGS}qdel -u '*'")
    guest.wait_until(f"{SETTINGS}[[ -z $(qstat -u '*') && -z $(qselect -qs u) ]]", timeout=600)
    workload.install(guest, REPORTS)


def start_jobs(guest):
    """Returns once all have done their work. They then stay."""
    for name, (user, options, script, _) in JOBS.items():
        queue = "" if name == "tight" else "-q all.q@node1"
        line = f"qsub -terse -S /bin/sh -o /dev/null -j y -N {name} {queue} {options}"
        command(guest, line, user=user, stdin=script)
        if name == "again":  # the others starve the agent for longer than a restart takes
            guest.wait_until(f"[[ -e {REPORTS}/again ]]", timeout=600)
    reports = [report for *_, reports in JOBS.values() for report in reports]
    guest.wait_until(f"cd {REPORTS}; ls {shlex.join(reports)}", timeout=1800)


def release_jobs(guest):
    guest.run(f"rm {REPORTS}/hold")
    guest.wait_until(f"{SETTINGS}[[ -z $(qstat -u '*') ]]", timeout=600)


def running_jobs(guest):
    """As `qstat` tells them, by the id that Grid Engine's commands take."""
    listing = ElementTree.fromstring(command(guest, "qstat -u '*' -s r -r -ext -g t -xml"))
    jobs = {}
    for row in listing.iter("job_list"):
        number, task = row.findtext("JB_job_number"), row.findtext("tasks")
        jobid = f"{number}.{task}" if task else number
        queue, _, host = row.findtext("queue_name").partition("@")
        if jobid not in jobs:
            details = ElementTree.fromstring(command(guest, f"qstat -j {number} -xml"))
            jobs[jobid] = {
                "number": number,
                "task": task,
                "name": row.findtext("JB_name"),
                "user": row.findtext("JB_owner"),
                "uid": details.findtext(".//JB_uid"),
                "account": details.findtext(".//JB_account"),
                "project": row.findtext("JB_project") or None,
                "queue": queue,
                "state": row.findtext("state"),
                "requests": {
                    request.findtext("CE_name"): float(request.findtext("CE_doubleval"))
                    for request in details.iterfind(".//JB_hard_resource_list/*")
                },
                "slots": {},
            }
        slots = jobs[jobid]["slots"]
        slots[host] = slots.get(host, 0) + 1
    return jobs


def accounted(guest, job, count):
    """`qacct`'s records of a job on node1, once it has `count`: the master writes them late."""

    def all_records():
        listing = guest.attempt(f"{SETTINGS}qacct -j {job['number']}").stdout
        blocks = re.split(r"=+\n", listing)[1:]
        records = [dict(re.findall(r"(\w+) +(.*?) *(?:\n|$)", block)) for block in blocks]
        here = ("node1", job["task"] or "undefined")
        records = [r for r in records if (r["hostname"], r["taskid"]) == here]
        return len(records) == count and records

    return wait_for(all_records, f"{count} records of {job['name']}", timeout=300)


def processes(guest):
    """The pids of each host's jobs, by their environments, which the agent does not go by."""
    found = guest.attempt("grep -azHE '^(JOB_ID|SGE_TASK_ID|HOSTNAME)=' /proc/[0-9]*/environ")
    environments = defaultdict(dict)
    for pid, name, value in re.findall(r"/proc/(\d+)/environ:(\w+)=([^\0]*)", found.stdout):
        environments[int(pid)][name] = value
    pids = defaultdict(dict)
    for pid, told in environments.items():
        if "JOB_ID" in told:
            jobid = f"{told['JOB_ID']}.{told['SGE_TASK_ID']}".removesuffix(".undefined")
            pids[jobid].setdefault(told["HOSTNAME"], []).append(pid)
    return pids


def counted(guest, jobs):
    """The CPU seconds that each job's workload has reported, on each host."""
    counts = dict(line.split(":") for line in guest.run(f"cd {REPORTS}; grep -H . *").split())
    return {
        jobid: {
            host: float(
                counts.get(f"{job['name']}-{host}") or counts[job["name"] + (job["task"] or "")]
            )
            for host in job["slots"]
        }
        for jobid, job in jobs.items()
    }


def truth(guest):
    jobs, pids = running_jobs(guest), processes(guest)
    counts = counted(guest, jobs)
    return {key: job | {"pids": pids[key], "counted": counts[key]} for key, job in jobs.items()}
