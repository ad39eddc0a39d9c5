"""For the targets that run a command on a server's reply, with parts of it replaced."""

import io
import json
import logging
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

from jobmeter.cli.main import main

_GONE = object()
_VALUES = (
    *(_GONE, None, True, 0, -1, 1e-9, 0.5, 2**63, 1e308, float("nan"), float("inf")),
    *("", "\x1b[2J\n", "\ud800", "9" * 400, [], [None], {}, {"value": {}}),
    *("0", "-1", "1e-300", "1e308", "NaN", "+Inf"),
)


def _places(value):
    """A long list of samples counts as its first two."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(min(2, len(value))):
            yield value, key
            yield from _places(value[key])


def changed(text, data):
    """Each three bytes choose a place and its new value."""
    reply = json.loads(text)
    for at in range(0, min(len(data), 12) - 2, 3):
        if places := list(_places(reply)):
            parent, key = places[int.from_bytes(data[at : at + 2], "big") % len(places)]
            if (value := _VALUES[data[at + 2] % len(_VALUES)]) is _GONE:
                del parent[key]
            else:
                parent[key] = json.loads(json.dumps(value))
    return reply


def run_command(words, must_succeed):
    out, errors = io.TextIOWrapper(io.BytesIO(), "utf-8", "replace"), io.StringIO()
    with (
        mock.patch.object(logging.root, "handlers", []),
        redirect_stdout(out),
        redirect_stderr(errors),
    ):
        status = main([*words, "--client.config.file=/dev/null"])
    out.flush()
    assert status in (0, 1) and (status == 0 or errors.getvalue().count("\n") == 1)
    assert "--html" in words or b"\x1b" not in out.buffer.getvalue()
    assert status == 0 or not must_succeed, errors.getvalue()
