"""A running guest, as tests see it."""

import shlex
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from jobmeter.schedulers.slurm.diagnosis import HOOK_LINE
from tests.support.waiting import wait_for

AGENT_PORT = 9307
CLUSTER_PORT = 9341
# Under emulation, asking more often takes the guest's time from what is awaited.
PAUSE = 2


class Guest:
    def __init__(self, machine, directory, key, ports):
        self.machine = machine
        self.directory = directory
        self.shared = directory / "host"  # /host in the guest
        self.ports = ports  # the guest's port -> the one on 127.0.0.1 that leads to it
        self.ssh_config = directory / "ssh_config"  # defines the host `lab`
        self.ssh_config.write_text(
            f"Host lab\n HostName 127.0.0.1\n Port {ports[22]}\n User root\n"
            f' IdentityFile "{key}"\n IdentitiesOnly yes\n StrictHostKeyChecking no\n'
            " UserKnownHostsFile /dev/null\n LogLevel ERROR\n ConnectTimeout 30\n"
        )
        # One connection carries every command: a handshake takes seconds under emulation.
        self.ssh = ["ssh", "-F", self.ssh_config, "-S", directory / "control", "lab"]
        self.ssh[1:1] = ["-o", "ControlMaster=auto", "-o", "ControlPersist=yes"]

    def attempt(self, script, user="root", stdin="", timeout=600):
        """Run a bash script in /tmp, and return the finished process whatever its status."""
        command = ["bash", "-euo", "pipefail", "-c", f"cd /tmp\n{script}"]
        if user != "root":
            become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
            command = [*become, "--reset-env", *command]
        return subprocess.run(
            [*self.ssh, shlex.join(command)],
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )

    def run(self, script, **options):
        """The output of a bash script that must succeed, without its last newline."""
        done = self.attempt(script, **options)
        assert done.returncode == 0, f"{script}\nexit {done.returncode}\n{done.stdout}{done.stderr}"
        return done.stdout.rstrip("\n")

    def wait_until(self, script, timeout=180, **options):
        wait_for(lambda: self.attempt(script, **options).returncode == 0, script, timeout, PAUSE)

    def write(self, path, text, mode="644"):
        self.run(f"install -D -m {mode} /dev/stdin {shlex.quote(path)}", stdin=text)

    def share(self, file):
        """Make a file of this machine readable in the guest, and return its path there."""
        (self.shared / Path(file).name).write_bytes(Path(file).read_bytes())
        return f"/host/{Path(file).name}"

    def address(self, port=AGENT_PORT):
        return f"127.0.0.1:{self.ports[port]}"

    def get(self, path="/metrics", port=AGENT_PORT):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.address(port)}{path}", timeout=60) as response:
            return response.read().decode()

    @contextmanager
    def agent(self, *flags, command="jobmeter", capabilities="CAP_DAC_READ_SEARCH"):
        """Run the installed working tree as the unit `lab-agent`, and print its log afterwards.

        As in the packages, it is not root, and it is ready when this returns.
        """
        unit = ["systemd-run", "--quiet", "--collect", "--unit=lab-agent", "--uid=nobody"]
        for setting in (
            "Type=notify",
            "TimeoutStartSec=300",
            f"AmbientCapabilities={capabilities}",
            "StandardError=append:/var/log/lab-agent.log",
        ):
            unit += ["--property", setting]
        try:
            self.run(f": >/var/log/lab-agent.log; {shlex.join([*unit, command, *flags])}")
            yield
        finally:
            self.attempt("systemctl stop lab-agent")
            print(self.agent_log(), file=sys.stderr)

    def agent_log(self):
        return self.run("cat /var/log/lab-agent.log")

    def sbatch(self, script, *options, user="alice"):
        """Submit a bash script to Slurm, and return the job's id."""
        command = shlex.join(["sbatch", "--parsable", *options])
        return self.run(command, user=user, stdin=f"#!/bin/bash\n{script}\n")

    def wait_for_job(self, jobid, state):
        self.wait_until(f"[[ $(squeue -h -t all -j {jobid} -o %T) == {state} ]]")

    def cancel_jobs(self):
        self.run("squeue -h -o %i | xargs -r scancel")
        self.wait_until("[[ -z $(squeue -h) ]]")

    def wire_hook(self):
        """As an admin would: the line that `doctor` prints, in the site's own script."""
        script = "/etc/slurm/site-hook"
        self.write(script, f"#!/bin/sh\n{HOOK_LINE}\n", "755")
        self.configure_slurm(Prolog=script, Epilog=script)

    def configure_slurm(self, **settings):
        """Set lines of slurm.conf, or with `None` remove them, and restart the daemons."""
        path = "/etc/slurm/slurm.conf"
        lines = self.run(f"cat {path}").splitlines()
        lines = [line for line in lines if line.partition("=")[0] not in settings]
        lines += [f"{name}={value}" for name, value in settings.items() if value is not None]
        self.write(path, "\n".join(lines) + "\n")
        self.run("systemctl restart slurmctld slurmd")
        self.wait_until("[[ $(sinfo -h -p batch -o %t) == idle ]]")
