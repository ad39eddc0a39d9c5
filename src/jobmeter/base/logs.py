"""Log lines in logfmt or JSON. Structured values go in `extra={"fields": {...}}`."""

import json
import logging
import re
import time

LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "error": logging.ERROR,
}
_LEVEL_NAMES = {number: name for name, number in LEVELS.items()}
_NEEDS_NO_QUOTES = re.compile(r"[\w.:/+@\[\]-]+", re.ASCII)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        second = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        fields = {
            "time": f"{second}.{int(record.msecs):03}Z",
            "level": _LEVEL_NAMES.get(record.levelno, "error"),
            "msg": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            fields["trace"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps(fields, default=str)
        return " ".join(f"{key}={_quoted(str(value))}" for key, value in fields.items())


def _quoted(value: str) -> str:
    return value if _NEEDS_NO_QUOTES.fullmatch(value) else json.dumps(value)


def configure(level: str, form: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=form == "json"))
    logging.basicConfig(level=LEVELS[level], handlers=[handler], force=True)
