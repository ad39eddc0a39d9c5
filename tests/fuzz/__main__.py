"""Coverage-guided fuzzing, with libFuzzer and sanitizers for C and with Atheris for Python."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.fuzz import targets
from tests.support.c_programs import MEMORY_CHECKS, Builder

ALL = [f"c/{n}" for n in targets.C_TARGETS] + [f"python/{n}" for n in targets.PYTHON_TARGETS]
LIMITS = ["-timeout=10", "-rss_limit_mb=1024", "-max_len=8192", "-print_final_stats=1"]


def prepare(target, directory):
    """The command that fuzzes it, and its seeds."""
    language, name = target.split("/")
    if language == "python":
        command = [sys.executable, "-m", "tests.fuzz.atheris_main", name]
        return command, targets.python_target(name).SEEDS
    builder = Builder(directory / "build", f"fuzzer,{MEMORY_CHECKS}", "clang")
    return [builder.program(targets.c_source(name))], targets.c_seeds(name)


def fuzz(target, directory, seconds):
    """Counts CPU time, so that a busy machine shortens no run."""
    command, seeds = prepare(target, directory)
    corpus, log = directory / "corpus", directory / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    used = status = 0
    with log.open("w") as output:
        while used < seconds and not status:
            limit = [f"-max_total_time={int(seconds - used) + 5}", f"-artifact_prefix={directory}/"]
            fuzzer = subprocess.Popen([*command, corpus, *LIMITS, *limit], stderr=output)
            _, status, usage = os.wait4(fuzzer.pid, 0)
            used += usage.ru_utime + usage.ru_stime
    counts = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    outcome = f"FAILED, see {log}" if status else "nothing found"
    print(f"{target}: {sum(map(int, counts)):,} inputs in {used:.0f} s: {outcome}", flush=True)
    return not status


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", default=ALL, help=f"of {', '.join(ALL)}")
    parser.add_argument("--seconds", type=int, default=600, help="of CPU time for each target")
    parser.add_argument("--work", type=Path, default="build/fuzz", help="for corpora and findings")
    flags = parser.parse_args()
    if unknown := set(flags.targets) - set(ALL):
        parser.error(f"no such target: {', '.join(unknown)}")
    passed = [fuzz(name, flags.work.resolve() / name, flags.seconds) for name in flags.targets]
    return not all(passed)


sys.exit(main())
