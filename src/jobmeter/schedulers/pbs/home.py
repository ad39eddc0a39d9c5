"""Where a PBS MoM keeps its files."""

import os
import re
from pathlib import Path

from jobmeter.base.files import read_assignments
from jobmeter.model.node import Node
from jobmeter.schedulers.pbs.flags import HOME

_DEFAULT_HOME = "/var/spool/pbs"
_COMMENT = re.compile(r"\s+#.*")


def read_settings(node: Node) -> dict[str, str]:
    """pbs.conf, or nothing without PBS. A shell reads it too, so it can hold quotes."""
    file = node.path(os.environ.get("PBS_CONF_FILE", "/etc/pbs.conf"))
    try:
        assignments = read_assignments(file)
    except FileNotFoundError:
        return {}
    except OSError as error:
        node.health.error("pbs", file, error.strerror)
        return {}
    return {
        name.removeprefix("export ").strip().upper(): _COMMENT.sub("", value).strip("\"'")
        for name, value in assignments.items()
        if not name.startswith("#")
    }


def mom_home(node: Node, settings: dict[str, str]) -> Path:
    named = settings.get("PBS_MOM_HOME") or settings.get("PBS_HOME") or _DEFAULT_HOME
    return HOME.value(node.flags) or node.path(named)
