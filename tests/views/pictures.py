"""Takes the manual's pictures: the real views, of simulated jobs."""

import io
import json
import math
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from jobmeter.views.page import LivePage
from jobmeter.web.messages import Request
from tests.support.exporters import JOBMETER
from tests.support.pages import jobmeter
from tests.support.simulation.agent import GIB, SimulatedAgent
from tests.support.simulation.day import HOUR, Day
from tests.support.simulation.history import simulated_day
from tests.views.browser import chromium
from tests.views.tmux import Terminal

NODE = "node07"
_COLOURS = [
    tuple(bytes.fromhex(colour))
    for colour in ("14181f", "ff7b72", "56d4a0", "f0b35a", "6ea8ff", "b795ff", "5cc8e8", "d9dee7")
]
_THEME = TerminalTheme(_COLOURS[0], _COLOURS[7], _COLOURS)
_TERMINAL = """<body style="margin:0;background:#14181f;color:#d9dee7">
<pre style="margin:0;padding:14px;width:max-content;
  font:14px/1.3 'DejaVu Sans Mono'">{code}</pre>"""


def _swell(low, high, period):
    return lambda age: low + (high - low) * math.sin(age / period) ** 2


def _busy_node(now):
    day = Day(now)

    def add(jobid, user, name, age, cpus, gib, seconds=4 * HOUR, **script):
        facts = {"name": name, "time_limit": 8 * HOUR}
        day.add(str(jobid), NODE, -age, seconds, cpus, gib, user, facts, **script)

    use = {"cores": _swell(27, 32, 5), "memory": _swell(44 * GIB, 52 * GIB, 30)}
    add(48211, "alice", "cfd-wing", 11520, 32, 64, **use)
    use = {"cores": _swell(2, 8, 4), "memory": _swell(20 * GIB, 40 * GIB, 12)}
    add(48230, "carol", "train-unet", 7410, 8, 48, gpus=(0.96, 0.92), **use)
    use = {"cores": _swell(0.5, 4, 7), "stalls": {("io", "full"): 0.46, ("io", "some"): 0.5}}
    add(
        48262,
        "dave",
        "align-reads",
        2700,
        8,
        32,
        memory=lambda age: (6 + age % 47 / 2) * GIB,
        **use,
    )
    add(48244, "bob", "fit-model.R", 5220, 16, 32, cores=1, memory=2.4 * GIB)
    add(48251, "erin", "notebook", 4380, 4, 16, cores=0.01, memory=GIB, gpus=(0,), first_gpu=2)
    add(48270, "bob", "assemble", 840, 4, 16, 825, memory=3 * GIB, spike_at=823)
    node = SimulatedAgent(NODE, day.scripts[NODE])
    for second in range(-125, 1):
        node.advance(now + second)
    return node.jobs(now)


def _top(jobs):
    class Agent(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.end_headers()
            page = f'jobmeter_node_info{{node="{NODE}"}} 1\n'
            self.wfile.write((page if "/metrics" in self.path else json.dumps(jobs)).encode())

    with HTTPServer(("127.0.0.1", 0), Agent) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [*JOBMETER, "top", f"--agent=127.0.0.1:{server.server_port}"]
        with Terminal(command, 108, 14) as terminal:
            terminal.wait("q quit")
            screen = terminal.screen(styled=True)
    # Rich cannot reverse the default colours.
    screen = screen.replace("\x1b[39m", "\x1b[37m").replace("\x1b[49m", "\x1b[40m")
    console = Console(record=True, width=108, file=io.StringIO())
    console.print(Text.from_ansi(screen.rstrip("\n")), no_wrap=True)
    return console.export_html(theme=_THEME, inline_styles=True, code_format=_TERMINAL)


def open_page(tab, jobs, query=""):
    """The browser's requests go straight to the page's code."""
    page = LivePage(NODE, lambda jobid: [job for job in jobs if jobid in (None, job["jobid"])])

    def answer(route):
        response = page.respond(Request("/", dict(parse_qsl(urlsplit(route.request.url).query))))
        route.fulfill(body=response.body, content_type=response.content_type)

    tab.route("**/*", answer)
    tab.goto(f"http://127.0.0.1/?{query}")


def main(folder):
    jobs = _busy_node(int(time.time()))
    with simulated_day() as (_, prometheus):
        report = jobmeter("report", 101, f"--prometheus={prometheus.address}", "--html").stdout
    with chromium() as browser:
        for name, html, part, scheme in (
            ("top", _top(jobs), "pre", "dark"),
            ("page", None, "body", "dark"),
            ("report", report, "body", "light"),
        ):
            size = {"width": 980, "height": 300}
            tab = browser.new_page(viewport=size, device_scale_factor=1.5, color_scheme=scheme)
            tab.set_content(html) if html else open_page(tab, jobs)
            picture = tab.locator(part).first.screenshot()
            small = subprocess.check_output(["pngquant", "--nofs", "128", "-"], input=picture)
            (folder / f"{name}.png").write_bytes(small)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
