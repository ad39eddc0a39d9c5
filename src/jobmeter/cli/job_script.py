"""`--script`: reads a user's job script, and prints it with the advice applied."""

import sys
from pathlib import Path

from jobmeter.base.errors import UserError
from jobmeter.base.text import printable
from jobmeter.views.report.advice import Advice
from jobmeter.views.report.report_settings import ReportSettings

_MOST_MIB = 4  # as sbatch has it by default


def read(path: Path, settings: ReportSettings) -> str:
    if not settings.advises:
        raise UserError("this site has turned the advice off, so --script has nothing to apply")
    name = printable(str(path))
    try:
        with path.open("rb") as file:
            content = file.read((_MOST_MIB << 20) + 1)
    except OSError as error:
        raise UserError(f"cannot read {name}: {error.strerror}") from error
    if len(content) > _MOST_MIB << 20:
        raise UserError(f"{name} is over {_MOST_MIB} MiB, which is too large for a job script")
    if not content.strip():
        raise UserError(
            f"{name} is empty; if you redirected the output to the same file, the shell has "
            "emptied it"
        )
    return content.decode("utf-8-sig", "surrogateescape")


def show_edited(advice: Advice) -> None:
    """What was done and why goes to standard error, so that the output is the script alone."""
    changes = [
        f"{edit.line} (in place of {edit.replaces})"
        if edit.line and edit.replaces
        else edit.line or f"Removed {edit.replaces}."
        for edit in advice.edits
    ]
    condition = [f"This is safe only if {advice.condition}."] if advice.condition else []
    for line in (*(changes or ["Nothing is changed."]), *advice.reasons, *condition):
        print(printable(line), file=sys.stderr)
    for warning in advice.warnings:
        print(f"Warning: {printable(warning)}", file=sys.stderr)
    sys.stdout.buffer.write((advice.script or "").encode("utf-8", "surrogateescape"))
