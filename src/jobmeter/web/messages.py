"""What a route's handler is given and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BASIC_CHALLENGE = 'Basic realm="jobmeter"'
FORBIDDEN = b"forbidden: "  # begins the answer to an address that gets no other


@dataclass(frozen=True)
class Caller:
    """Who asks, as far as the connection and the web configuration have proved it."""

    address: str = ""
    user: str | None = None  # of `basic_auth_users`
    certificate_names: tuple[str, ...] = ()
    uid: int | None = None  # of the peer of a Unix socket
    has_certificate: bool = False  # that was verified, even if it has no names
    is_allowed: bool = False  # `--web.allow` names its address

    @property
    def is_authenticated(self) -> bool:
        return self.user is not None or self.has_certificate

    @property
    def may_see_hidden_owners(self) -> bool:
        return self.is_authenticated or self.is_allowed


@dataclass(frozen=True)
class Request:
    path: str
    query: Mapping[str, str]
    caller: Caller = field(default_factory=Caller)
    # As they came, for a route that checks a credential which is bound to them.
    method: str = "GET"
    target: str = ""
    authorization: str = field(default="", repr=False)
    reached: tuple[str, int] = ("", 0)  # our end of a TCP connection


@dataclass(frozen=True)
class Response:
    body: bytes | bytearray
    content_type: str = "text/plain; charset=utf-8"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    cpu_seconds_elsewhere: float = 0  # that another process has spent on it

    @property
    def is_scrape(self) -> bool:
        return self.status == 200 and self.content_type == METRICS_TYPE


Handler = Callable[[Request], Response]


@dataclass(frozen=True)
class Personal:
    """A handler that identifies its callers itself, and refuses the rest.

    It is also called without the web configuration's password, and on a Unix socket.
    """

    handler: Handler

    def __call__(self, request: Request) -> Response:
        return self.handler(request)


def not_found(request: Request) -> Response:
    return Response(b"not found\n", status=404)
