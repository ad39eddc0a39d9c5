"""Fills a template. Every value is escaped, and the page may load nothing."""

import base64
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from jobmeter import __version__
from jobmeter.views import formatting

_HERE = Path(__file__).parent
_STYLE = (_HERE / "style.css").read_text("utf-8")
_SCRIPT = (_HERE / "live.js").read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


POLICY = (
    f"default-src 'none'; style-src {_digest(_STYLE)}; script-src {_digest(_SCRIPT)}; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
)


def _spelled_out(value: object) -> object:
    return formatting.printable(value) if type(value) is str else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE),
    autoescape=True,
    finalize=_spelled_out,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    formatting=formatting,
    version=__version__,
    policy=POLICY,
    style=Markup(_STYLE),
    script=Markup(_SCRIPT),
)


def render(name: str, **values: object) -> bytes:
    return _TEMPLATES.get_template(name).render(values).encode()
