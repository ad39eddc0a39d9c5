"""Waiting for what another process does, on a machine of any speed."""

import time


def wait_for(condition, what="it", timeout=120, pause=0.25):
    """The first true result of `condition()`. The pauses between tries grow to `pause`."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"gave up waiting for {what} after {timeout} s"
        time.sleep(min(pause, 0.02 + waited / 10))
    return result
