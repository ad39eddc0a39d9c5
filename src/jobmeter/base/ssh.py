"""Runs the scheduler's commands on another host, through the system's `ssh`."""

import contextlib
import math
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence

from jobmeter.base.commands import FILTERING_VARIABLES, SETTINGS, CommandError, NotInstalled, Runner
from jobmeter.base.errors import UserError

_SSH_FAILED = 255
_NOT_FOUND = 127
# Run by `sh`, since the account's own shell may be csh.
_WITHOUT_FILTERS = (
    f'unset none $(env | grep -aoE "^({"|".join(FILTERING_VARIABLES)})[A-Z0-9_]*"); exec "$@"'
)


class SshRunner(Runner):
    """All commands share one connection, which is opened again when it is lost."""

    def __init__(self, timeout: float, destination: str) -> None:
        super().__init__(timeout)
        if not shutil.which("ssh"):
            raise UserError("--cluster.ssh needs ssh on the PATH: install OpenSSH's client")
        self.place = destination
        self._directory = tempfile.mkdtemp(prefix="jobmeter-")
        options = {
            "BatchMode": "yes",
            "ControlMaster": "auto",
            "ControlPath": f"{self._directory}/ssh",
            "ControlPersist": "600",
            "ServerAliveInterval": "10",
            "ClearAllForwardings": "yes",
        }
        self._ssh = ["ssh", "-T"]
        for name, value in options.items():
            self._ssh += ["-o", f"{name}={value}"]

    def close(self) -> None:
        super().close()
        if os.listdir(self._directory):
            with contextlib.suppress(subprocess.TimeoutExpired):
                hang_up = [*self._ssh, "-O", "exit", "--", self.place]
                subprocess.run(hang_up, stdin=subprocess.DEVNULL, capture_output=True, timeout=5)
        shutil.rmtree(self._directory, ignore_errors=True)

    def _command_line(self, command: Sequence[str]) -> Sequence[str]:
        settings = [f"{name}={value}" for name, value in SETTINGS.items()]
        # Ending ssh here does not end the command there.
        deadline = ["timeout", "-s", "KILL", str(math.ceil(self.timeout) + 1)]
        remote = ["sh", "-c", _WITHOUT_FILTERS, "sh", *deadline, "env", *settings, *command]
        return [*self._ssh, "--", self.place, shlex.join(remote)]

    def _environment(self) -> Mapping[str, str]:
        return os.environ

    def _failure(self, name: str, status: int, message: str) -> CommandError:
        # The status is the same when `timeout` is missing, or a library that the command needs.
        if status == _NOT_FOUND and name in message.partition("env: ")[2]:
            return NotInstalled(f"{name} is not on the PATH at {self.place}")
        # Slurm's commands can end with 255 too, but then they say who they are.
        if status == _SSH_FAILED and name not in message:
            return CommandError(f"ssh to {self.place} failed: {message}")
        return super()._failure(name, status, message)
