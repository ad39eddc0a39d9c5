import contextlib
import subprocess
from pathlib import Path

import pytest

from tests.endurance.site import Site
from tests.support import real_cgroups
from tests.support.exporters import JOBMETER


def pytest_addoption(parser):
    parser.addoption("--jobs", type=int, default=100_000, help="how many come and go")


@pytest.fixture
def site(tmp_path):
    assert real_cgroups.available(), "the endurance run needs root and cgroup v1"
    with real_cgroups.RealCgroups(tmp_path / "sys/fs/cgroup") as cgroups:
        yield Site(tmp_path, cgroups)


@pytest.fixture
def start(site):
    def start(*flags, under=(), with_faults=False):
        if with_faults:
            library, source = site.rootfs / "faults.so", Path(__file__).with_name("faults.c")
            subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
            under = [*under, "env", f"LD_PRELOAD={library}", f"FAULTS={site.rootfs}/faults"]
        return agents.enter_context(site.node.agent(*flags, program=[*under, *JOBMETER]))

    with contextlib.ExitStack() as agents:
        yield start
