"""The settings of slurmctld and slurmdbd, and what their `PrivateData` hides from us.

Slurm leaves hidden jobs and usage out of its answers without a word.
"""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress

from jobmeter.base.commands import CommandError, Runner

log = logging.getLogger(__name__)

_SEES_ALL = ("Operator", "Administrator")


class DaemonSettings:
    """A daemon's settings as it last told them, so that one missed answer changes nothing."""

    def __init__(self, client: str, file: str) -> None:
        self.values: Mapping[str, str] = {}
        self._client, self._file = client, file
        self._user = self._level = ""  # the level is empty for a user whom Slurm does not know
        self._sees_all: bool | None = None

    @classmethod
    def of_controller(cls) -> "DaemonSettings":
        return cls("scontrol", "slurm.conf")

    @classmethod
    def of_database(cls) -> "DaemonSettings":
        return cls("sacctmgr", "slurmdbd.conf")

    def refresh(self, runner: Runner) -> None:
        try:
            reply = runner.text(self._client, "show", "config")
        except CommandError as error:
            log.debug("%s", error)
            return
        # sacctmgr prints some of slurm.conf before slurmdbd's own.
        own = reply.rpartition("SlurmDBD configuration")[2]
        self.values = dict(re.findall(r"^(\w+) *= (.*?) *$", own, re.M)) or self.values

    def hides(self, kind: str) -> bool:
        return kind in self.values.get("PrivateData", "").split(",")

    def require_visible(self, runner: Runner, *kinds: str) -> None:
        """Raises `CommandError` if the daemon now hides any of these kinds of data from us."""
        self.refresh(runner)
        if not (hidden := list(filter(self.hides, kinds))):
            return
        setting = f"PrivateData hides {' and '.join(hidden)}"
        try:
            self._learn_rank(runner)
        except CommandError as error:
            if self._sees_all is None:
                cause = (
                    f"{setting} from all but operators, and jobmeter cannot determine whether its "
                    "user is one"
                )
                raise CommandError(f"{cause}: {error}") from error
        if not self._sees_all:
            known, new = f"modify user {self._user} set", f"add user {self._user} account=ACCOUNT"
            raise CommandError(
                f"{setting} from {self._user} in {self._file}. To see them:"
                f" sacctmgr {known if self._level else new} AdminLevel=Operator"
            )

    def _learn_rank(self, runner: Runner) -> None:
        # Through the runner, since over SSH we are another user.
        user = self._user = runner.text("id", "-un").strip()
        slurm_user = self.values.get("SlurmUser", "").partition("(")[0]
        self._level = _SEES_ALL[-1] if user in ("root", slurm_user) else _admin_level(runner, user)
        self._sees_all = self._level in _SEES_ALL


def _admin_level(runner: Runner, user: str) -> str:
    # The controller's copy of the users answers even while slurmdbd is away.
    with suppress(CommandError):
        reply = runner.text("scontrol", "show", "assoc_mgr", "flags=users", f"users={user}")
        if level := re.search(r"^UserName=.* AdminLevel=(\w+)", reply, re.M):
            return level[1]
    with suppress(CommandError):
        return runner.text("sacctmgr", "-nP", "show", "user", user, "format=AdminLevel").strip()
    return ""
