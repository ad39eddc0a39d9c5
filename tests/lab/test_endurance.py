"""The soak and its faults on the kernels that sites run. tests/endurance runs inside the guest."""

import subprocess

from tests.endurance.site import build_faults
from tests.lab.install import install_libraries
from tests.lab.machine import ROOT, Machine

MACHINES = [Machine("bookworm", "v1", None), Machine("trixie", "v2", None)]
JOBS = 1000


def test_the_soak_and_its_faults(guest):
    install_libraries(guest, "pytest", "psutil")
    build_faults(guest.shared)
    places = ["-C", ROOT, "tests/endurance", "tests/support", "packaging/hooks"]
    places.append("tests/data/nodes/pbs-20.0.1-v1/truth.json")  # for the fake GPUs
    subprocess.run(["tar", "-cf", guest.shared / "tests.tar", *places], check=True)
    guest.run("tar -xf /host/tests.tar; cp /host/faults.so tests/endurance")
    files = "tests/endurance/test_turnover.py tests/endurance/test_faults.py"
    pytest = f"python3 -m pytest -sv --tb=short {files} --in-lab --jobs={JOBS}"
    print(guest.run(pytest, timeout=7200))
