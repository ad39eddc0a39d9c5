import platform
import shutil
from pathlib import Path

import pytest

from tests.support.scratch_root import Scratch, package


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """The RPM, installed over the few programs of this machine that its scriptlets call."""
    scratch = Scratch(tmp_path_factory.mktemp("root"))
    python = Path("/usr/bin/python3").resolve()
    modules = Path("/usr/lib", python.name)
    shutil.copytree(modules, scratch / modules, ignore=shutil.ignore_patterns("test", "config-*"))
    scratch.borrow(python.name, *modules.glob("lib-dynload/*.so"))
    scratch.borrow(
        "sh", "env", "find", "rm", "getent", "groupadd", "useradd", "systemctl", "setpriv"
    )
    names = ("libdl.so.2", "libpthread.so.0", "librt.so.1", "libgcc_s.so.1")
    scratch.borrow("nologin", *(Path(f"/lib/{platform.machine()}-linux-gnu", n) for n in names))
    scratch.said = scratch.rpm("--install", package("rpm"))
    return scratch
