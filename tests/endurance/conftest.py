import contextlib
from pathlib import Path

import pytest

from tests.endurance.site import Site, build_faults
from tests.support import real_cgroups
from tests.support.exporters import JOBMETER


def pytest_addoption(parser):
    parser.addoption("--jobs", type=int, default=100_000, help="how many come and go")
    parser.addoption("--in-lab", action="store_true", help="in a guest, which may have cgroup v2")


@pytest.fixture
def site(tmp_path, request):
    kind = real_cgroups.RealCgroups
    if not real_cgroups.available():
        assert request.config.getoption("in_lab"), "the endurance run needs root and cgroup v1"
        kind = real_cgroups.RealCgroupsV2
    with kind(tmp_path / "sys/fs/cgroup") as cgroups:
        yield Site(tmp_path, cgroups, is_emulated=request.config.getoption("in_lab"))


@pytest.fixture
def start(site):
    def start(*flags, under=(), with_faults=False):
        if with_faults:
            library = Path(__file__).with_name("faults.so")  # a guest is given one
            library = library if library.exists() else build_faults(site.rootfs)
            under = [*under, "env", f"LD_PRELOAD={library}", f"FAULTS={site.rootfs}/faults"]
        return agents.enter_context(site.node.agent(*flags, program=[*under, *JOBMETER]))

    with contextlib.ExitStack() as agents:
        yield start
