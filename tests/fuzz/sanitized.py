"""A copy of the package whose extensions have sanitizers, for the Python targets that call them."""

import os
import shutil
import subprocess
import sys
from functools import cache
from importlib.metadata import distribution

from tests.support.c_programs import MEMORY_CHECKS
from tests.support.paths import ROOT


@cache
def environment(directory):
    """Of a Python that imports the copy."""
    skipped = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(ROOT / "src/jobmeter", directory / "jobmeter", ignore=skipped)
    flags = f"-fsanitize=fuzzer-no-link,{MEMORY_CHECKS} -fno-sanitize-recover=all"
    places = [f"--build-lib={directory}", f"--build-temp={directory}/objects"]
    subprocess.run(
        [sys.executable, "setup.py", "--quiet", "build_ext", *places],
        cwd=ROOT,
        env=os.environ | {"CC": "clang", "LDSHARED": "clang -shared", "CFLAGS": flags},
        check=True,
    )
    # Another runtime of the sanitizer would take the place of Atheris's hooks for coverage.
    runtime = distribution("atheris").locate_file("asan_with_fuzzer.so")
    return os.environ | {
        "PYTHONPATH": str(directory),
        "PYTHONMALLOC": "malloc",  # so that reading past the end of a `bytes` is seen
        "LD_PRELOAD": str(runtime),
        # Python frees little at its exit.
        "ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=32",
    }
