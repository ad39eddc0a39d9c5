"""A whole frame of `top`, as lines of styled text."""

from jobmeter.views import formatting
from jobmeter.views.gauges import node_gauges, node_summary
from jobmeter.views.top.cells import Glyphs, Line, Style, bar, fit
from jobmeter.views.top.detail import detail
from jobmeter.views.top.state import ORDERS, TopState
from jobmeter.views.top.table import JobList

_BAR = 24
_TINTS: dict[str, Style] = {"CPU": "cpu", "Memory": "memory", "GPU": "gpu"}
_HELP = f"""
CORES    in use now, over those allocated, then the last minute
MEMORY   in use now, page cache included, over what is allocated
GPU      how many it holds, and how busy they are
STATUS   OOM kills, or pressure: the part of its run spent waiting
         for cpu, mem or io. An ended job shows its mean and its peak.

Up, Down, Enter   choose a job and open it; Esc goes back
u                 show one user; Esc shows everyone
{" ".join(letter for letter, _ in ORDERS.values())}   sort by {", ".join(list(ORDERS)[:5])},
                  {", ".join(list(ORDERS)[5:])}
q                 quit
"""


def frame(state: TopState, width: int, height: int, glyphs: Glyphs) -> list[Line]:
    if state.helping:
        body: list[Line] = [[(f" {line}", "")] for line in _HELP.splitlines()]
        keys = "any key: back"
    elif state.opened:
        usage = state.chosen()
        body = detail(usage, width, height - 1, glyphs) if usage else [[(" The job is gone.", "")]]
        keys = "Esc back  q quit"
    else:
        body = listing(state, width, height - 1, glyphs)
        keys = "Enter open  u user  c m g w sort by cpu, memory, gpu, waste  ? help  q quit"
    foot: tuple[str, Style] = (keys, "soft")
    if state.typing is not None:
        foot = (f"User (empty for everyone): {state.typing}_", "bold")
    elif state.failure:
        foot = (f"Not updating: {state.failure}", "problem")
    body = body[: height - 1] + [[]] * (height - 1 - len(body))
    return [*body, [(fit(f" {foot[0]}", width, glyphs), foot[1])]]


def listing(state: TopState, width: int, height: int | None, glyphs: Glyphs) -> list[Line]:
    """The node's gauges and a screenful of jobs. Without a height: all jobs, and no cursor."""
    rows = state.rows()
    whose = f" of {state.user}" if state.user else ""
    title = f" {state.node}: {node_summary(rows)}{whose}"
    aside = f"by {state.order}, {state.source} "
    room = max(0, width - len(aside))
    lines: list[Line] = [[(fit(title, room, glyphs), "bold"), (aside, "soft")]]
    for gauge in node_gauges(rows):
        lines.append(
            [
                (f" {gauge.title:7}", ""),
                *bar(gauge.ratio, _BAR, glyphs, _TINTS[gauge.title]),
                (f" {formatting.percent(gauge.ratio):>4}  ", "bold"),
                (gauge.detail, "soft"),
            ]
        )
    table = JobList(rows, width, glyphs)
    lines += [[], table.heading()]
    if not rows:
        hint = "" if state.user else " `jobmeter doctor` says where it looked."
        return [*lines, [(fit(f" No jobs{whose}.{hint}", width, glyphs), "")]]
    chosen = state.chosen() if height else None
    if chosen and height:
        page = max(1, height - len(lines))
        first = rows.index(chosen) // page * page
        rows = rows[first : first + page]
    return lines + [table.row(usage, usage is chosen) for usage in rows]
