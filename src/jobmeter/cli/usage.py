"""`jobmeter usage`: hours used and allocated, and what of them sat idle."""

import argparse
import sys
import textwrap
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

from jobmeter.base.errors import UserError
from jobmeter.cli import questions, sources
from jobmeter.model.history_api import USAGE_GROUPS, USAGE_PATH
from jobmeter.views import exports, usage_table

# The worst or the greatest comes first.
_ORDERS = {
    "hours": "-allocated_cpu_hours",
    "waste": "-waste_hours",
    "used": "-cpu_hours",
    "jobs": "-jobs",
    "cpu": "core_efficiency",
    "cpu_efficiency": "cpu_efficiency",
    **{name: f"{name}_efficiency" for name in ("memory", "gpu")},
    "idle_cpu": "-idle_cpu_hours",
    "idle_memory": "-idle_memory_gib_hours",
    "idle_gpu": "-idle_gpu_hours",
    "gpu_hours": "-gpu_hours",
    "energy": "-energy_joules",
    **dict.fromkeys(USAGE_GROUPS, "group"),
}
_MOST_ON_A_PAGE = 5000


def _group(text: str) -> str:
    return text.strip().lower().replace("partition", "queue")


def add_flags(parser: argparse.ArgumentParser) -> None:
    text = "what each row sums up (default: user)"
    parser.add_argument("--by", type=_group, choices=USAGE_GROUPS, default="user", help=text)
    form = questions.add_flags(parser, _ORDERS)
    form("--html", action="store_true", help="print one self-contained page with plots")


@sources.showing_answers()
def run(flags: argparse.Namespace) -> int:
    question = questions.Question(flags, USAGE_PATH)
    first = question.ask(by=flags.by, sort=flags.sort, limit=flags.limit)
    groups = map(usage_table.with_finding, _groups(question, first, flags))
    if flags.json:
        exports.write_json(groups, questions.output())
    elif flags.csv:
        exports.write_csv((flags.by, *usage_table.CSV_KEYS), groups, questions.output("utf-8"))
    elif first["groups"]:
        _show(question, first, groups, flags)
    if not first["groups"]:
        questions.tell(f"No jobs {question.scope(first)}.")
    return 0


def _groups(
    question: questions.Question, page: Mapping[str, Any], flags: argparse.Namespace
) -> Iterator[dict[str, Any]]:
    # So that the order stands still while jobs run on.
    until, done = min(question.until or page["time"], page["time"]), 0
    while page["groups"]:
        yield from map(question.with_energy, page["groups"])
        done += len(page["groups"])
        if (left := min(flags.limit or page["group_count"], page["group_count"]) - done) <= 0:
            return
        page = question.ask(by=flags.by, sort=flags.sort, limit=left, offset=done, until=until)


def _show(
    question: questions.Question,
    first: Mapping[str, Any],
    groups: Iterator[dict[str, Any]],
    flags: argparse.Namespace,
) -> None:
    total, count = (
        usage_table.with_finding(question.with_energy(first["total"])),
        first["group_count"],
    )
    scope, notes = f"Jobs {question.scope(first)}.", usage_table.left_apart(total)
    notes += usage_table.energy_notes(total)
    if flags.limit and flags.limit < count:
        notes.insert(0, f"These are {flags.limit:,} of {count:,} rows. The total covers all rows.")
    if flags.html:
        if min(count, flags.limit or count) > _MOST_ON_A_PAGE:
            raise UserError(
                f"an HTML page holds at most {_MOST_ON_A_PAGE:,} rows, and there are {count:,}; "
                "add --limit"
            )
        sys.stdout.buffer.write(usage_table.as_html(flags.by, list(groups), total, scope, notes))
        return
    of_waste = flags.sort is not None and flags.sort.lstrip("-").startswith(("waste", "idle"))
    worst = list(islice(groups, _MOST_ON_A_PAGE))
    rows = chain(worst, groups, [{**total, flags.by: "Total"}] * (count > 1))
    questions.print_table(usage_table.columns(flags.by, of_waste), rows)
    print()
    for note in (*(usage_table.remedies(worst) if of_waste else ()), scope, *notes):
        print(textwrap.fill(note, questions.terminal_width(), break_on_hyphens=False))
