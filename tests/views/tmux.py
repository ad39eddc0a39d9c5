"""A real terminal, on a tmux server of its own."""

import contextlib
import os
import shlex
import subprocess
import tempfile

from tests.support.waiting import wait_for


class Terminal(contextlib.AbstractContextManager):
    def __init__(self, command, width=80, height=24, **variables):
        self._folder = tempfile.TemporaryDirectory()
        settings = [
            f"{name}={value}" for name, value in ({"LC_ALL": "C.UTF-8"} | variables).items()
        ]
        line = shlex.join(
            ["env", "-uNO_COLOR", "-uLINES", "-uCOLUMNS", *settings, *map(str, command)]
        )
        script = f"{line}; echo exit status $?; sleep 600"
        self.tmux("new-session", "-d", "-x", width, "-y", height, "sh", "-c", script)

    def __exit__(self, *_):
        self.tmux("kill-server")
        self._folder.cleanup()

    def tmux(self, *arguments):
        own = ["tmux", "-u", "-f", os.devnull, "-S", f"{self._folder.name}/socket"]
        return subprocess.check_output([*own, *map(str, arguments)], encoding="utf-8")

    def screen(self, styled=False):
        return self.tmux("capture-pane", "-p", *["-e", "-N"] * styled)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def wait(self, condition):
        """The first screen that holds a text, or satisfies a function."""
        holds = condition if callable(condition) else lambda screen: condition in screen
        try:
            return wait_for(lambda: holds(screen := self.screen()) and screen)
        except AssertionError:
            raise AssertionError(f"the screen stayed at:\n{self.screen()}") from None
