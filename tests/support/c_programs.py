"""Test programs built on csrc/, with sanitizers."""

import subprocess

from tests.support.paths import ROOT

CSRC = ROOT / "csrc"
LIBRARY = ("sampler", "proc", "text")
MEMORY_CHECKS = "address,undefined"


class Builder:
    """Compiles csrc/ once, into a library of which each program takes what it uses."""

    def __init__(self, directory, sanitizers, compiler="cc"):
        self._directory = directory
        self._command = [compiler, "-std=c11", "-O1", "-g", "-Wall", "-Wextra", "-Werror"]
        self._command += [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", f"-I{CSRC}"]
        directory.mkdir(parents=True, exist_ok=True)
        sources = [path for part in LIBRARY for path in sorted(CSRC.glob(f"{part}/*.c"))]
        subprocess.run([*self._command, "-c", *sources], cwd=directory, check=True)
        objects = [f"{source.stem}.o" for source in sources]
        subprocess.run(["ar", "rcs", "core.a", *objects], cwd=directory, check=True)

    def program(self, *sources):
        program = self._directory / sources[0].stem
        link = [self._directory / "core.a", "-pthread", "-o", program]
        subprocess.run([*self._command, "-D_GNU_SOURCE=", *sources, *link], check=True)
        return program
