"""The list of jobs."""

from collections.abc import Sequence
from dataclasses import replace

from jobmeter.views import formatting
from jobmeter.views.node_usage import NodeUsage, Timeline, highest, ratio
from jobmeter.views.top.cells import Glyphs, Line, Style, chart, columns, fit, width_of
from jobmeter.views.top.state import pressure

_SPARK_SPAN = 60
_NOTABLE_PRESSURE = 0.05
_CORES, _MEMORY, _GPU, _TIME, _STATUS = 8, 9, 6, 7, 9


class Table:
    """Shares out a width between the columns that these jobs need."""

    def __init__(self, shares: Sequence[NodeUsage], width: int, glyphs: Glyphs) -> None:
        self._glyphs = glyphs
        self._has_gpus = any(share.gpus for share in shares)
        self._has_time = width >= 100
        self._id = min(max(10, width // 5), max([3, *(width_of(s.jobid) for s in shares)]))
        self._user = min(max(8, width // 10), max([4, *(width_of(s.user) for s in shares)]))
        fixed = [self._id, self._user, _CORES, _MEMORY, _STATUS]
        fixed += [_GPU] * self._has_gpus + [_TIME] * self._has_time
        spare = width - sum(fixed) - len(fixed) - 3
        self._spark = max(0, min(30, spare // 3))
        self._name = max(0, spare - 2 * self._spark)

    def heading(self) -> Line:
        plain: Style = "heading"
        blank = " " * self._spark
        cells = ["JOB", "USER", "NAME", "CORES", blank, "MEMORY", blank, "GPU", "TIME", "STATUS"]
        return self._line(" ", [(cell, plain) for cell in cells], plain)

    def row(self, share: NodeUsage, chosen: bool) -> Line:
        cores = _against(formatting.cores(share.shown_cores), formatting.whole(share.cpus))
        memory = _against(*map(formatting.short_size, (share.shown_memory, share.memory_allocated)))
        gpu = f"{len(share.gpus)}x{formatting.percent(share.gpu_utilization)}" if share.gpus else ""
        cells: Line = [
            (share.jobid, "bold"),
            (share.user, ""),
            (share.labels.get("name", ""), ""),
            (cores, "problem" if (ratio(share.shown_cores, share.cpus) or 0) > 1.1 else ""),
            (self._sparkline(share, share.cpu, share.cpus), "cpu"),
            (memory, ""),
            (self._sparkline(share, share.memory, share.memory_allocated), "memory"),
            (gpu, "waste" if share.gpu_utilization == 0 else "gpu"),
            (formatting.duration(share.elapsed or None), ""),
            _status(share),
        ]
        if not share.running:
            cells = [(text, style if style == "problem" else "soft") for text, style in cells]
        if chosen:
            cells[:3] = [(text, "chosen") for text, _ in cells[:3]]
        return self._line(">" if chosen else " ", cells, "")

    def _line(self, mark: str, cells: Line, gap: Style) -> Line:
        widths = [self._id, self._user, self._name, _CORES, self._spark, _MEMORY, self._spark]
        widths += [_GPU * self._has_gpus, _TIME * self._has_time, _STATUS]
        line: Line = []
        for index, ((text, style), width) in enumerate(zip(cells, widths, strict=True)):
            if width:
                line.append((" " if line else mark, style if style == "chosen" else gap))
                line.append((fit(text, width, self._glyphs, index in (3, 5, 7, 8)), style))
        return line

    def _sparkline(self, share: NodeUsage, points: Timeline, allocated: float | None) -> str:
        if not self._spark:
            return ""
        tops = columns(points, share.seen, _SPARK_SPAN, self._spark)
        # Without the full block, which would run into the row above.
        glyphs = replace(self._glyphs, levels=self._glyphs.levels[:-1])
        return chart(tops, allocated or highest(tops) or 0, 1, glyphs)[0]


def _against(used: str, allocated: str) -> str:
    return used if allocated == formatting.UNKNOWN else f"{used}/{allocated}"


def _status(share: NodeUsage) -> tuple[str, Style]:
    if share.oom_kills:
        return f"OOM x{share.oom_kills}", "problem"
    if share.state != "running":
        return share.state, "soft"
    resource, part = pressure(share) or ("", 0)
    if part >= _NOTABLE_PRESSURE:
        return f"{resource[:3]} {formatting.percent(min(1, part))}", "waste"
    return "", ""
