"""Who is told what by the history: the real cluster mode, a real munged, and real uids."""

import json
import os
import pwd
import signal
import socket
import ssl
import subprocess
import threading

import bcrypt
import pytest
import trustme

from jobmeter.base.errors import UserError
from jobmeter.base.health import Health
from jobmeter.cluster.answers import accounts, callers
from jobmeter.views.history_client import HistoryClient
from jobmeter.web import munge, unix_socket
from jobmeter.web.client_config import ClientConfig, basic
from jobmeter.web.messages import Caller, Request
from tests.support.munged import public_directory, running_munged
from tests.support.served_history import as_user, cluster_command, served_history
from tests.support.stored_runs import verdict

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be other users")

# Accounts that every system has. The group `bin` is the staff.
USER, STAFF, NAMELESS = pwd.getpwnam("daemon").pw_uid, pwd.getpwnam("bin").pw_uid, 3_000_017
ME = pwd.getpwuid(os.geteuid())
EVENTS = [
    verdict("1", user="daemon", uid=USER),
    verdict("2", user="bin", uid=STAFF),
    verdict("3", user=None, uid=NAMELESS),
    verdict("4", user="visitor", uid=None, scheduler="pbs"),
    verdict("5", user=ME.pw_name, uid=ME.pw_uid),
    verdict("9.1", user="bin", uid=STAFF, scheduler="gridengine", array_id="9", array_index="1"),
]
ALL = {1, 2, 3, 4, 5}
PATH = "/api/v1/history/job"
MINE = f"{PATH}?id=5"


@pytest.fixture(scope="module")
def munged():
    with running_munged() as running:
        munge.Munge(running.socket).encode(b"loaded while we can read the files", 0)
        yield running


@pytest.fixture(scope="module")
def served(munged):
    flags = f"--munge.socket={munged.socket}", "--history.public-address=192.0.2.1:443"
    with served_history(EVENTS, "--history.staff=bin", *flags) as running:
        yield running


@pytest.fixture(scope="module")
def guarded(munged, tmp_path_factory):
    """With TLS, optional certificates, and at first no password."""
    folder, authority = tmp_path_factory.mktemp("web"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "tls")
    tls = {"cert_file": "tls", "key_file": "tls", "client_ca_file": "ca"}
    tls["client_auth_type"] = "VerifyClientCertIfGiven"

    def context(*names):
        made = ssl.create_default_context(cafile=folder / "ca")
        if names:
            authority.issue_cert(*names).configure_cert(made)
        return made

    def start(*users):
        hashed = bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()
        settings = {"tls_server_config": tls, "basic_auth_users": dict.fromkeys(users, hashed)}
        (folder / "web.yml").write_text(json.dumps(settings))
        flags = f"--web.config.file={folder}/web.yml", f"--munge.socket={munged.socket}"
        return served_history(EVENTS, "--history.staff=bin", *flags)

    return start, context


def visible(url, munge_socket=None, **config):
    client = HistoryClient(str(url), ClientConfig(**config), 60, munge_socket)
    return {jobid for jobid in ALL if client.get(PATH, {"id": jobid})[0] == 200}


def signed(served, munged, method="GET", target=MINE, server=None):
    server = server or f"{socket.gethostname()}:{served.port}"
    return {"Authorization": f"MUNGE {munged.credential(f'jobmeter {method} {server} {target}')}"}


@needs_root
@pytest.mark.parametrize("way", ["socket", "url"])
def test_users_get_their_own_jobs_and_staff_everyones(served, munged, way):
    for uid, jobs in ((0, ALL), (USER, {1}), (NAMELESS, {3}), (STAFF, ALL)):
        with as_user(uid):
            assert visible(getattr(served, way), munged.socket) == jobs


@needs_root
def test_anothers_job_looks_like_none(served):
    with as_user(USER):
        answers = [served.get(f"{PATH}?id={jobid}", local=True) for jobid in (2, 9, 999)]
    assert {(answer.status, answer.body) for answer in answers} == {(404, answers[-1].body)}


def test_a_stranger_is_told_how_to_be_identified(served):
    for headers in ({}, {"Authorization": basic("root", "unchecked")}, {"Authorization": "MUNGE"}):
        answer = served.get(MINE, headers)
        assert answer.status == 401
        assert all(way in answer.json["error"] for way in ("socket", "MUNGE", "certificate"))
    with pytest.raises(UserError, match=r"MUNGE failed here: .*can identify"):
        visible(served.url, served.socket.with_name("no-munged"))


def test_a_credential_is_good_once(served, munged):
    headers = signed(served, munged)
    assert served.get(MINE, headers).status == 200
    assert "eplayed" in served.get(MINE, headers).json["error"]


@pytest.mark.parametrize(
    "made_for",
    [{"method": "HEAD"}, {"target": f"{PATH}?id=1"}, {"target": PATH}, {"server": "192.0.2.9:1"}],
)
def test_a_credential_is_good_for_nothing_else(served, munged, made_for):
    answer = served.get(MINE, signed(served, munged, **made_for) | {"Host": "192.0.2.9:1"})
    assert answer.status == 401
    assert "for another request, or another server" in answer.json["error"]


def test_a_credential_may_name_a_declared_proxy(served, munged):
    assert served.get(MINE, signed(served, munged, server="192.0.2.1:443")).status == 200


def test_credentials_of_other_programs_and_keys_are_refused(served, munged):
    with running_munged() as foreign:
        given = [signed(served, foreign)["Authorization"], f"MUNGE {munged.credential('')}"]
    for header in (*given, "MUNGE MUNGE:AAAA:", "munge \xff"):
        assert served.get(MINE, {"Authorization": header}).status == 401


def test_only_the_server_can_decode_what_our_client_sends(munged):
    daemon = munge.Munge(munged.socket)
    assert daemon.decode(daemon.encode(b"ours", ME.pw_uid)) == (ME.pw_uid, b"ours")
    with pytest.raises(munge.MungeRefused, match="Unauthorized"):
        daemon.decode(daemon.encode(b"ours", NAMELESS))


def test_users_of_the_web_configuration(guarded, munged):
    start, context = guarded
    with start("daemon", "bin", "visitor", "root") as server:
        roots = {5} if ME.pw_uid == 0 else set()
        for name, jobs in (("daemon", {1}), ("bin", ALL), ("visitor", {4}), ("root", roots)):
            assert visible(server.url, authorization=basic(name, "secret"), tls=context()) == jobs
        wrong = {"Authorization": basic("bin", "wrong")}
        for headers in ({}, wrong):
            assert server.get(MINE, headers, tls=context("bin")).status == 401

        assert 5 in visible(server.socket) & visible(server.url, munged.socket, tls=context())
        for route in ("/metrics", "/healthz", "/"):
            assert server.get(route, local=True).status == 404
            headers = signed(server, munged, target=route)
            assert server.get(route, headers, tls=context()).status == 401


def test_certificates(guarded, tmp_path):
    start, context = guarded
    with start() as server:
        for names, jobs in (
            (["host.example.org", "daemon"], {1}),
            (["bin@example.org", "bin.example.org"], set()),
            (["root"], {5} if ME.pw_uid == 0 else set()),
        ):
            assert visible(server.url, tmp_path / "no-munged", tls=context(*names)) == jobs
        assert server.get(MINE, tls=context()).status == 401


@pytest.mark.parametrize("query", ["", "id=", "id=5&at=nan", "id=5&at=noon", "id=5&user=bin"])
def test_a_bad_query(served, query):
    assert served.get(f"{PATH}?{query}", local=True).status == 400


def test_a_munged_that_hangs(monkeypatch):
    monkeypatch.setattr(munge, "TIMEOUT_SECONDS", 0.1)
    with running_munged() as stopped:
        request = Request(PATH, {}, authorization=f"MUNGE {stopped.credential('')}")
        stopped.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, stopped.process.pid, os.WSTOPPED)
        known = callers.Callers(accounts.Accounts(None, Health()), munge.Munge(stopped.socket))
        with pytest.raises(callers.Unanswerable, match="munged gave no answer"):
            known.viewer(request)


def test_a_directory_that_hangs_keeps_root_in(monkeypatch):
    monkeypatch.setattr(accounts, "TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(pwd, "getpwuid", lambda _: released.wait())
    released, health = threading.Event(), Health()
    known = callers.Callers(accounts.Accounts("bin", health), munge.Munge(None))
    with pytest.raises(callers.Unanswerable, match="looking up the user"):
        known.viewer(Request(PATH, {}, Caller(uid=USER)))
    assert known.viewer(Request(PATH, {}, Caller(uid=0))).sees_all
    assert health.errors() == {"nss": 1}
    released.set()


def test_the_socket_replaces_only_a_dead_one():
    with public_directory() as directory:
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(str(path := directory / "socket"))
        with unix_socket.listening(path):
            with pytest.raises(OSError, match="another jobmeter"), unix_socket.listening(path):
                pass
            assert path.is_socket()
        assert not path.exists()
        path.write_text("precious")
        command = [*cluster_command(directory), f"--history.socket={path}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (done.returncode, path.read_text()) == (1, "precious")
        assert f"cannot listen on {path}: Address already in use" in done.stderr
