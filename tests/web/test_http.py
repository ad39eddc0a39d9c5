import gzip
import json
import os
import resource
import selectors
import signal
import socket
from contextlib import closing, suppress

import pytest

from jobmeter.base.errors import UserError
from jobmeter.web.peers import Peers
from jobmeter.web.router import MOST_CALLS, accepts_gzip
from jobmeter.web.server import Server
from tests.support.waiting import wait_for
from tests.web.serve import PAGE


def request(path, extra=""):
    return f"GET {path} HTTP/1.1\r\nHost: node\r\n{extra}\r\n".encode()


def read_to_end(client):
    parts = []
    with suppress(ConnectionResetError):
        while part := client.recv(2**20):
            parts.append(part)
    return b"".join(parts)


def readable(sockets, seconds=0):
    """Not by select(), which takes no descriptor above 1,023."""
    with selectors.PollSelector() as selector:
        for each in sockets:
            selector.register(each, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select(seconds)]


def exchange(server, data):
    client = server.connect()
    client.sendall(data)
    return read_to_end(client)


def test_one_connection_carries_many_requests(serve):
    server = serve()
    client = server.client()
    assert server.get(client=client).body == PAGE
    first = client.sock
    head = server.get(method="HEAD", client=client)
    assert (head.body, int(head.headers["Content-Length"])) == (b"", len(PAGE))
    assert server.get("/absent", client=client).status == 404
    assert server.get("/moved", client=client).headers["Location"] == "/metrics"
    assert server.get("/broken", client=client).status == 500
    assert server.get(client=client).body == PAGE
    assert client.sock is first
    assert "ZeroDivisionError" in server.log.read_text()


def test_requests_as_other_clients_write_them(serve):
    server = serve()
    closing = request("/metrics", "Connection: close\r\n")
    assert exchange(server, request("/metrics") * 2 + closing).count(PAGE) == 3
    assert exchange(server, b"GET /metrics HTTP/1.0\n\n").endswith(PAGE)
    assert server.get("http://node:9307/metrics").body == PAGE
    assert server.get("//node/metrics").status == 404
    query = json.loads(server.get("/query?jobid=1%5B4%5D&empty=&bad=%ff&n=1&n=2").body)
    assert query == {"jobid": "1[4]", "empty": "", "bad": "\ufffd", "n": "2"}


def test_bad_requests_get_their_status_and_no_log_line(serve):
    server = serve()
    post = b"POST /metrics HTTP/1.1\r\nHost: node\r\nContent-Length: 200000\r\n\r\n"
    refusal = exchange(server, post + bytes(200_000))
    assert refusal.startswith(b"HTTP/1.1 405")
    assert b"Allow: GET, HEAD" in refusal
    for garbage in (b"hello\r\n\r\n", b"\x16\x03\x01\x02\x00", request("/\xe9")):
        assert exchange(server, garbage).startswith(b"HTTP/1.1 400")
    head = b"HEAD / HTTP/1.1\r\nHost: node\r\nTransfer-Encoding: chunked\r\n\r\nno size\r\n"
    assert exchange(server, head).startswith(b"HTTP/1.1 400")
    assert exchange(server, b"GET http://[ HTTP/1.0\n\n").startswith(b"HTTP/1.1 400")
    assert server.log.read_text() == ""


def test_headers_may_take_16_kib(serve):
    server = serve()
    room = 16384 - len(request("/metrics", "Connection: close\r\nX: \r\n"))
    for size, status in ((room, b"200"), (room + 1, b"431"), (10 * room, b"431")):
        data = request("/metrics", f"Connection: close\r\nX: {'x' * size}\r\n")
        assert exchange(server, data).split()[1] == status


@pytest.mark.parametrize(
    ("header", "accepted"),
    [
        ("gzip", True),
        ("zstd, GZIP ; q=0.5", True),
        ("*", True),
        ("", False),
        ("identity", False),
        ("gzip;q=0", False),
        ("*, gzip; Q=0.000", False),
        ("*;q=0", False),
        ("notgzip", False),
    ],
)
def test_gzip_negotiation(header, accepted):
    assert accepts_gzip(header) == accepted


def test_the_client_decides_on_gzip(serve):
    server = serve()
    packed = server.get("/metrics", {"Accept-Encoding": "gzip"})
    assert (packed.headers["Content-Encoding"], gzip.decompress(packed.body)) == ("gzip", PAGE)
    plain = server.get("/metrics")
    assert (plain.headers["Content-Encoding"], plain.body) == (None, PAGE)


def test_slow_clients_are_closed_and_an_idle_one_is_not(serve):
    server = serve()
    idle, deaf, setter = (server.client() for _ in range(3))
    for client in (idle, deaf, setter):
        server.get(client=client)
    setter.sock.sendall(request("/limit?seconds=0.3", "Connection: close\r\n"))
    read_to_end(setter.sock)
    deaf.sock.sendall(request("/huge"))
    deaf.sock.recv(1)
    silent, dripping = server.connect(), server.connect()
    with suppress(ConnectionError):
        dripping.sendall(b"GET /")
        for _ in range(1000):
            if readable([dripping], 0.02):
                break
            dripping.sendall(b"x")
        else:
            pytest.fail("a byte at a time kept the connection open")
    assert read_to_end(silent) == b""
    assert read_to_end(server.connect()) == b""  # a whole limit later
    assert len(read_to_end(deaf.sock)) < 32 * 2**20
    assert server.get("/limit?seconds=100", client=idle).body == b"done"


def test_only_the_client_with_most_connections_gives_way(serve):
    server = serve("--descriptors=1024")  # which leaves room for 64
    scraper = server.client()
    assert server.get(client=scraper).body == PAGE
    stalled = [server.connect(f"127.0.1.{number}") for number in range(1, 100)]
    wait_for(lambda: len(readable(stalled)) >= 36, "the oldest to be closed")
    assert readable(stalled) == stalled[:36]
    assert server.get(client=scraper).body == PAGE


def test_pages_that_nobody_takes_are_dropped_at_the_ninth(serve):
    server = serve()
    deaf = [server.connect() for _ in range(9)]
    for client in deaf:
        client.sendall(request("/huge", "Connection: close\r\n"))
        client.recv(1)
    server.get()
    assert [len(read_to_end(client)) > 32 * 2**20 for client in deaf] == [False] + 8 * [True]


@pytest.mark.parametrize("path", ["/costly", "/costly-elsewhere"])
def test_a_client_that_has_spent_its_allowance_holds_up_nobody_else(serve, path):
    server = serve("--descriptors=2048", "--no-refill")
    greedy = server.connect("127.0.0.2")
    greedy.sendall(request(path))
    assert greedy.recv(12) == b"HTTP/1.1 200"
    waiting = [server.connect(f"127.0.1.{number}") for number in range(1, 71)]
    for client in waiting:
        client.sendall(request("/metrics"))
    for _ in range(3):
        assert server.get().body == PAGE
    assert readable(waiting) == []


def test_a_connection_on_this_host_belongs_to_its_user():
    with socket.create_server(("127.0.0.1", 0)) as listener, closing(Peers()) as peers:

        def client_at(source):
            with (
                socket.create_connection(listener.getsockname(), source_address=(source, 0)),
                listener.accept()[0] as accepted,
            ):
                return peers.identify(accepted).client

        assert client_at("127.0.0.1") == f"uid {os.geteuid()}"
        assert client_at("127.0.0.2") == client_at("127.9.9.9") != client_at("127.0.0.1")


def test_a_hung_handler_costs_only_its_route_and_not_the_exit(serve):
    server = serve("--grace-seconds=0.1")
    for _ in range(MOST_CALLS):
        server.connect().sendall(request("/wait?seconds=1000"))
        server.process.stdout.readline()
    assert server.get().body == PAGE
    assert server.get("/wait?seconds=0").status == 503
    server.process.terminate()
    assert server.process.wait(20) == 0
    assert server.log.read_text() == ""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_request_in_progress_is_answered_before_the_exit(serve, number):
    server = serve()
    client = server.connect()
    client.sendall(request("/wait?seconds=0.3"))
    server.process.stdout.readline()
    server.process.send_signal(number)
    assert read_to_end(client).endswith(b"done")
    assert server.process.wait(20) == 0


def test_running_out_of_descriptors_passes(serve):
    server = serve()
    server.get()
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    client = server.connect()
    client.sendall(request("/metrics", "Connection: close\r\n"))
    wait_for(lambda: "Too many open files" in server.log.read_text(), "the warning")
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, limits)
    assert read_to_end(client).endswith(PAGE)


def test_the_watchdog_is_fed_only_while_alive(serve, tmp_path):
    alive = tmp_path / "alive"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")  # an abstract address of the kernel's choice
        systemd.settimeout(20)
        address = f"@{systemd.getsockname()[1:].decode()}"
        server = serve(f"--alive-while={alive}", NOTIFY_SOCKET=address, WATCHDOG_USEC="200000")
        assert systemd.recv(100) == b"READY=1"
        assert readable([systemd], 0.5) == []
        alive.touch()
        assert systemd.recv(100) == b"WATCHDOG=1"
        server.process.terminate()
        assert set(iter(lambda: systemd.recv(100), b"STOPPING=1")) <= {b"WATCHDOG=1"}


def test_plain_http_loads_nothing_heavy(serve):
    loaded = set(serve().get("/modules").body.decode().split())
    assert "h11" in loaded
    assert not loaded & {"ssl", "_hashlib", "asyncio", "bcrypt", "yaml"}


def test_a_taken_port_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UserError) as refusal:
            Server(("127.0.0.1", port))
    assert str(refusal.value) == f"cannot listen on 127.0.0.1:{port}: Address already in use"
