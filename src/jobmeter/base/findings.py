"""What `jobmeter doctor` has to say."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    # "warn" costs some facts. "fail" means that jobs cannot be measured, and `doctor` exits 1.
    level: Literal["ok", "warn", "fail"]
    text: str
    fix: str = ""


CAPABILITY_FIX = (
    "give the agent cap_dac_read_search, as the packaged service does "
    "(AmbientCapabilities=CAP_DAC_READ_SEARCH), or run this command as root"
)
