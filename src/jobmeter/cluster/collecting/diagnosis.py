"""What `jobmeter doctor --cluster` says of the database and the agents. It writes nothing."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing

from jobmeter.base.errors import UserError
from jobmeter.base.findings import Finding, some_of
from jobmeter.base.text import natural
from jobmeter.cluster import settings
from jobmeter.cluster.collecting.agents import (
    AgentAnswer,
    AgentClient,
    AgentFailure,
    most_connections,
    page_of,
)
from jobmeter.cluster.collecting.collector import PAGE_TIMEOUT
from jobmeter.cluster.targets import node_hosts
from jobmeter.model.owners import OWNERS_HEADER
from jobmeter.model.queue import ClusterInventory, ClusterNode
from jobmeter.model.record import RECORDS_PATH
from jobmeter.web import client_config

_MOST_NAMED = _MOST_CAUSES = 5
_MOST_AT_ONCE = 500
_FIXES = {
    401: "give the agents' password with --http.config.file",
    403: "start the agents with --web.allow and this host's address",
    404: "upgrade the agent there, and run it without --no-state",
}
_USUAL_FIX = (
    "start the agent there, and check --agent.port and the firewall. If the agents use TLS,"
    " --http.config.file needs a tls_config that fits their certificates"
)


def of_history(flags: argparse.Namespace, schedulers_name: Callable[[], str]) -> Iterator[Finding]:
    try:
        with closing(settings.open_history(flags, schedulers_name)) as history:
            state = "can be written" if history.exists() else "will be created"
            text = f"history of the cluster {history.cluster}: {history.place} {state}"
    except UserError as error:
        if flags.history_database is not None:
            yield Finding("fail", str(error), is_of_rights=True)
        else:
            fix = "run this as the service's user, or give --history.database or --no-history"
            yield Finding("warn", str(error), fix, is_of_rights=True)
    else:
        yield Finding("ok", text)


def of_records(
    flags: argparse.Namespace, inventory: ClusterInventory[ClusterNode]
) -> Iterator[Finding]:
    client = AgentClient(flags.agent_port, client_config.read_config(flags.http_config_file))
    hosts = node_hosts(inventory)
    by_cause: dict[tuple[str, int | None], list[str]] = defaultdict(list)
    for node, answer in _answers(client, hosts, RECORDS_PATH):
        try:
            page_of(answer)
        except AgentFailure as failure:
            by_cause[str(failure), failure.status].append(node)
    answering = len(hosts) - sum(map(len, by_cause.values()))
    text = f"agents: {answering} of {len(hosts)} serve their records on port {client.port}"
    yield Finding("ok" if answering else "warn", text)
    commonest = sorted(by_cause.items(), key=lambda item: -len(item[1]))
    for (cause, status), nodes in commonest[:_MOST_CAUSES]:
        named = ", ".join(sorted(nodes, key=natural)[:_MOST_NAMED])
        more = f" and {len(nodes) - _MOST_NAMED} more" if len(nodes) > _MOST_NAMED else ""
        fix = _FIXES.get(status or 0, _USUAL_FIX)
        yield Finding("warn", f"no records from {named}{more}: {cause}", fix)


def of_owners(
    flags: argparse.Namespace, inventory: ClusterInventory[ClusterNode], hiding: str
) -> Iterator[Finding]:
    """For where the scheduler hides jobs. `hiding` is the fix for an agent that shows owners."""
    config = client_config.read_config(flags.http_config_file)
    # An older agent, or another exporter, does not tell. It hides nothing from who needs no login.
    untold = b"" if any(config) else b"public"
    answers = _answers(AgentClient(flags.agent_port, config), node_hosts(inventory), "/healthz")
    if telling := [
        node
        for node, answer in answers
        if isinstance(answer, AgentAnswer)
        and answer.headers.get(OWNERS_HEADER.lower().encode(), untold) == b"public"
    ]:
        agents = some_of("node", sorted(telling, key=natural))
        text = f"the scheduler hides jobs, but anyone can read their owners on {agents}"
        yield Finding("fail", text, f"on each of them: {hiding}")


def _answers(
    client: AgentClient, hosts: Mapping[str, str], path: str
) -> Iterator[tuple[str, AgentAnswer | AgentFailure]]:
    nodes, at_once = list(hosts), min(most_connections(), _MOST_AT_ONCE)
    for first in range(0, len(nodes), at_once):
        # No job has this id, so the answer is short.
        asked = {
            node: client.ask(hosts[node], {"jobid": "-"}, PAGE_TIMEOUT, path)
            for node in nodes[first : first + at_once]
        }
        yield from ((node, answer.result()) for node, answer in asked.items())
