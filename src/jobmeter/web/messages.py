"""What a route's handler is given and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass(frozen=True)
class Request:
    path: str
    query: Mapping[str, str]


@dataclass(frozen=True)
class Response:
    body: bytes | bytearray
    content_type: str = "text/plain; charset=utf-8"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


Handler = Callable[[Request], Response]


def not_found(request: Request) -> Response:
    return Response(b"not found\n", status=404)
