import subprocess
import sys

import pytest

MODULES = ("sampler", "procfs", "text", "replies")


@pytest.mark.parametrize("name", MODULES)
def test_a_compiled_module_loads_no_other_module_of_ours(name):
    code = f"import sys, jobmeter._native.{name}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    ours = {each for each in loaded.stdout.split() if each.startswith("jobmeter.")}
    assert ours == {"jobmeter._native", f"jobmeter._native.{name}"}
