"""Lay out the files that both packages hold: payload.py DIRECTORY"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import binaries
import libraries
import manual
from targets import GLIBC, MACHINE, PYTHONS

SOURCE = Path(__file__).parents[2]
# Zig's compiler links against an old glibc whatever the build host has.
COMPILER = [sys.executable, "-m", "ziglang", "cc", "-target", f"{MACHINE}-linux-gnu.{GLIBC}"]
HARDENING = ["-O2", "-D_FORTIFY_SOURCE=2", "-fstack-protector-strong"]
LINKING = ["-s", "-Wl,-z,relro,-z,now"]
OTHER_COMMANDS = ("pbs_exporter", "cgroup_exporter")
# Each program's sources in csrc/, besides launcher/python.c.
PROGRAMS = {
    "usr/bin/jobmeter": ["launcher/command.c"],
    "usr/libexec/jobmeter/launcher": ["launcher/launcher.c"],
    "usr/libexec/jobmeter/mailer": ["mailer/*.c", "launcher/process.c"],
    "usr/libexec/jobmeter/output-summary": ["launcher/output_summary.c", "launcher/process.c"],
}
COPIES = {
    "packaging/start.py": "usr/lib/jobmeter/start.py",
    "packaging/hooks/slurm-hook": "usr/libexec/jobmeter/slurm-hook",
    "packaging/hooks/pbs-summary-hook.py": "usr/share/jobmeter/pbs-summary-hook.py",
    "packaging/systemd/jobmeter.sysusers": "usr/lib/sysusers.d/jobmeter.conf",
    "packaging/systemd/jobmeter.tmpfiles": "usr/lib/tmpfiles.d/jobmeter.conf",
    "packaging/systemd/jobmeter.rules": "usr/lib/udev/rules.d/70-jobmeter.rules",
    "README.md": "usr/share/doc/jobmeter/README.md",
    "CHANGELOG.md": "usr/share/doc/jobmeter/CHANGELOG.md",
}
DIRECTORIES = {
    "packaging/examples/*": "usr/share/jobmeter",
    "packaging/dashboards/*.yml": "usr/share/jobmeter/dashboards",
    "packaging/dashboards/public/*.json": "usr/share/jobmeter/dashboards/public",
    "packaging/dashboards/staff/*.json": "usr/share/jobmeter/dashboards/staff",
    "packaging/rules/*.yml": "usr/share/jobmeter/rules",
    "docs/*.md": "usr/share/doc/jobmeter/docs",
    **{
        f"docs/{part}/*": f"usr/share/doc/jobmeter/docs/{part}"
        for part in ("users", "admins", "developers", "pictures")
    },
}


def build_wheel(work: Path) -> Path:
    """From a copy, so that no object file of a developer's build is reused."""
    for name in ("csrc", "src"):
        built = shutil.ignore_patterns("*.so", "__pycache__", "*.egg-info")
        shutil.copytree(SOURCE / name, work / name, ignore=built)
    for name in ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md"):
        shutil.copy(SOURCE / name, work)
    settings = {
        "CC": shlex.join(COMPILER),
        "LDSHARED": shlex.join([*COMPILER, "-shared", *LINKING]),
        # Debian keeps pyconfig.h among the system's headers, which must not come before Zig's.
        "CFLAGS": shlex.join([*HARDENING, "-DNDEBUG", "-fwrapv", "-idirafter", "/usr/include"]),
    }
    wheel = ["wheel", "--no-deps", "--no-build-isolation", f"--wheel-dir={work}", work]
    subprocess.run([*libraries.PIP, *wheel], env=os.environ | settings, check=True)
    return next(work.glob("*.whl"))


def build_program(patterns: list[str], output: Path) -> None:
    pythons = ",".join(f'"/usr/bin/python{version}"' for version in PYTHONS)
    sources = [
        f for p in (*patterns, "launcher/python.c") for f in sorted(SOURCE.glob(f"csrc/{p}"))
    ]
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-fPIE", "-pie", f"-DPYTHONS={pythons}"]
    output.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([*COMPILER, *HARDENING, *LINKING, *flags, *sources, "-o", output], check=True)


def copy_files(root: Path) -> None:
    copies = {SOURCE / source: root / target for source, target in COPIES.items()}
    for pattern, directory in DIRECTORIES.items():
        copies |= {file: root / directory / file.name for file in SOURCE.glob(pattern)}
    for source, target in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)


def set_modes(root: Path) -> None:
    for path in root.rglob("*"):
        if not path.is_symlink():
            runs = path.parent in (root / "usr/bin", root / "usr/libexec/jobmeter")
            runs |= path == root / "usr/share/jobmeter/prolog-epilog"
            path.chmod(0o755 if runs or path.is_dir() else 0o644)


def main(root: Path) -> None:
    site = root / "usr/lib/jobmeter"
    with tempfile.TemporaryDirectory() as work, zipfile.ZipFile(build_wheel(Path(work))) as wheel:
        wheel.extractall(site)
    libraries.add(site)
    for program, patterns in PROGRAMS.items():
        build_program(patterns, root / program)
    for command in OTHER_COMMANDS:
        (root / "usr/bin" / command).symlink_to("../libexec/jobmeter/launcher")
    copy_files(root)
    (root / "etc/jobmeter").mkdir(parents=True)
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(site))
    manual.write(root / "usr/share", OTHER_COMMANDS)
    set_modes(root)
    if faults := list(binaries.faults(root)):
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
