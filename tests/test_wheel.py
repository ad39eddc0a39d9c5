"""The project, built and installed outside its checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.support import recordings
from tests.support.pages import Page

ROOT = Path(__file__).parents[1]


def test_one_abi3_wheel_built_from_the_source_archive_runs_elsewhere(tmp_path):
    def run(*command, **options):
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout

    clutter = shutil.ignore_patterns(".*", "build", "dist", "tests", "*.so", "*.egg-info")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=clutter)
    build = f"from setuptools import build_meta; build_meta.build_sdist({str(tmp_path)!r})"
    run(sys.executable, "-c", build, cwd=source)
    pip = (sys.executable, "-m", "pip", "--quiet")
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    run(*pip, "wheel", *offline, *tmp_path.glob("*.tar.gz"), cwd=tmp_path)
    (wheel,) = tmp_path.glob("*-cp310-abi3-*.whl")
    run(*pip, "install", *offline, f"--target={tmp_path}/site", wheel)

    name = recordings.PBS_WITH_CGROUPS[0]
    rootfs = recordings.unpack(name, tmp_path / "node")
    # Without `site`, the checkout's own editable install cannot be found.
    paths = {"PYTHONPATH": f"{tmp_path}/site:{sysconfig.get_path('purelib')}"}
    program = (sys.executable, "-S", tmp_path / "site/bin/jobmeter")
    page = Page(run(*program, "metrics", f"--path.rootfs={rootfs}", cwd="/", env=paths))
    assert len(page.jobids()) == len(list(rootfs.rglob("*.JB")))
