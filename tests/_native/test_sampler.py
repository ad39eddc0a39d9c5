import subprocess
from pathlib import Path

import pytest

from tests.support.c_programs import Builder

STRESS = Path(__file__).with_name("sampler_stress.c")


@pytest.mark.parametrize("checks", ["memory", "threads"])
def test_jobs_come_and_go_under_sanitizers(c_builder, tmp_path, checks):
    builder = c_builder if checks == "memory" else Builder(tmp_path / "build", "thread")
    done = subprocess.run([builder.program(STRESS), tmp_path], capture_output=True, text=True)
    assert (done.stderr, done.returncode) == ("", 0)
