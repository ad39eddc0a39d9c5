"""A whole frame of `top`, as lines of styled text."""

from jobmeter.views import formatting
from jobmeter.views.gauges import Gauge, node_gauges, node_summary
from jobmeter.views.listing import ORDERS
from jobmeter.views.top.cells import Glyphs, Line, Style, bar, fit, width_of
from jobmeter.views.top.detail import detail
from jobmeter.views.top.state import ORDER_KEYS, TopState
from jobmeter.views.top.table import JobList

_BAR = 24
_TINTS: dict[str, Style] = {"CPU": "cpu", "Memory": "memory", "GPU": "gpu"}
_PROMPTS = {"user": "User (empty for everyone)", "text": "Find"}
_HELP = f"""
CORES    the mean of the last seconds, over those allocated, then the last minute
MEMORY   in use now, page cache included, over what is allocated
GPU      how many it holds, and how busy they are
STATUS   OOM kills and state, or pressure: the part of its run spent waiting
         for cpu, mem or io. An ended job shows its mean and its peak.

Up, Down, Enter   choose a job and open it; Esc goes back
/                 find an id, or a part of a name, user, account or queue
u                 show one user; Esc shows all jobs again
{" ".join(ORDER_KEYS)}   sort by {", ".join(list(ORDERS)[:5])},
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
        keys = "Enter open  / find  u user  c m w sort by cpu, memory, waste  ? help  q quit"
    foot: tuple[str, Style] = (keys, "soft")
    if state.asking:
        foot = (f"{_PROMPTS[state.asking]}: {state.typed}_", "bold")
    elif state.failure:
        foot = (f"Not updating: {state.failure}", "problem")
    body = body[: height - 1] + [[]] * (height - 1 - len(body))
    return [*body, [(fit(f" {foot[0]}", width, glyphs), foot[1])]]


def listing(state: TopState, width: int, height: int | None, glyphs: Glyphs) -> list[Line]:
    """The node's gauges and a screenful of jobs. Without a height: all jobs, and no cursor."""
    rows, narrowing = state.rows(), state.selection.narrowing
    title = f" {state.node}: {node_summary(rows)}{narrowing}"
    aside = f"by {state.selection.order}, {state.source} "
    room = max(0, width - len(aside))
    if width_of(title) >= room:
        aside, room = "", width
    lines: list[Line] = [[(fit(title, room, glyphs), "bold"), (aside, "soft")]]
    if state.note:
        lines.append([(fit(f" {state.note}", width, glyphs), "waste")])
    lines += [_gauge_line(gauge, width, glyphs) for gauge in node_gauges(rows)]
    table = JobList(rows, width, glyphs)
    if not rows:
        hint = "" if narrowing else " `jobmeter doctor` says where it looked."
        text = f" No jobs{narrowing}.{hint}"
        if (
            state.selection.user
            and state.usages
            and not any(u.labels.get("user") for u in state.usages)
        ):
            text = " The agent hides jobs' users. `jobmeter top --no-agent` shows your own jobs."
        empty: Line = [(fit(text, width, glyphs), "")]
        return [*lines, [], table.heading(), empty]
    chosen, place = state.chosen() if height else None, ""
    if chosen and height and len(rows) > (page := max(1, height - len(lines) - 2)):
        first, count = rows.index(chosen) // page * page, len(rows)
        rows = rows[first : first + page]
        place = f"{first + 1} to {first + len(rows)} of {count} "
    lines += [[(fit(place, width, glyphs, right=True), "soft")], table.heading()]
    return lines + [table.row(usage, usage is chosen) for usage in rows]


def _gauge_line(gauge: Gauge, width: int, glyphs: Glyphs) -> Line:
    line: Line = [(f" {gauge.title:7}", "")]
    if gauge.amount:
        line.append((f"{gauge.amount}  ", "bold"))
    else:
        line += bar(gauge.ratio, _BAR, glyphs, _TINTS[gauge.title])
        line.append((f" {formatting.percent(gauge.ratio):>4}  ", "bold"))
    room = max(0, width - sum(len(text) for text, _ in line))
    return [*line, (fit(gauge.detail, room, glyphs), "soft")]
