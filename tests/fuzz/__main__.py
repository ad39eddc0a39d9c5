"""Coverage-guided fuzzing, with sanitizers: libFuzzer for C and Atheris for Python."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.fuzz import sanitized, targets
from tests.support.c_programs import MEMORY_CHECKS, Builder

ALL = [f"c/{n}" for n in targets.C_TARGETS] + [f"python/{n}" for n in targets.PYTHON_TARGETS]
LIMITS = ["-timeout=10", "-rss_limit_mb=1024", "-max_len=8192", "-print_final_stats=1"]


def prepare(target, work):
    """The command that fuzzes it, its environment, and its seeds."""
    language, name = target.split("/")
    if language == "python":
        command = [sys.executable, "-m", "tests.fuzz.atheris_main", name]
        return command, sanitized.environment(work / "package"), targets.python_target(name).SEEDS
    builder = Builder(work / target / "build", f"fuzzer,{MEMORY_CHECKS}", "clang")
    return [builder.program(targets.c_source(name))], None, targets.c_seeds(name)


def fuzz(target, work, seconds):
    """Counts CPU time, so that a busy machine shortens no run."""
    command, environment, seeds = prepare(target, work)
    directory = work / target
    corpus, log = directory / "corpus", directory / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    used = status = 0
    with log.open("w") as output:
        while used < seconds and not status:
            limit = [f"-max_total_time={int(seconds - used) + 5}", f"-artifact_prefix={directory}/"]
            arguments = [*command, corpus, *LIMITS, *limit]
            fuzzer = subprocess.Popen(arguments, stderr=output, env=environment)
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
    passed = [fuzz(name, flags.work.resolve(), flags.seconds) for name in flags.targets]
    return not all(passed)


sys.exit(main())
