"""Whether a Prometheus scrapes every node once and often enough, and has our rules."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from jobmeter.base.errors import UserError
from jobmeter.base.findings import Finding, some_of
from jobmeter.base.flags import duration
from jobmeter.views.client import Client, Unreachable

_MERGING = (
    "jobmeter scrape-config --discovery=http --merge=/etc/prometheus/prometheus.yml"
    " && systemctl reload prometheus"
)
_LONGEST_INTERVAL = 60  # the window of the peaks, and half of a finished job's linger
_MOST_CAUSES = 3
_RULE_GROUPS = {
    "jobmeter-recording": "recording rules, which the dashboards need",
    "jobmeter-health": "alerts",
}
_AGENTS = "count by (node) (jobmeter_node_info)"
_CLUSTER_MODES = "count by (job) (hpc_scheduler_info)"


def findings(client: Client) -> Iterator[Finding]:
    try:
        yield from _series(client)
        yield from _targets(client)
        yield from _rules(client)
    except Unreachable as error:
        yield Finding("fail", f"Prometheus: {error}")
    except UserError as error:  # Thanos and Mimir lack some of its routes
        yield Finding("warn", f"Prometheus: some checks could not be run: {error}")
    except (LookupError, TypeError, AttributeError, argparse.ArgumentTypeError):
        yield Finding("fail", f"{client.url} did not give a valid Prometheus API response")


def _data(client: Client, path: str, **query: str) -> Any:  # noqa: ANN401
    answer: Any = client.get(f"/api/v1/{path}", query)
    return answer["data"]


def _values(client: Client, label: str, query: str) -> list[str]:
    return [
        str(each["metric"].get(label)) for each in _data(client, "query", query=query)["result"]
    ]


def _series(client: Client) -> Iterator[Finding]:
    if nodes := _values(client, "node", _AGENTS):
        yield Finding("ok", f"Prometheus has metrics from the agents of {some_of('node', nodes)}")
    else:
        yield Finding("fail", "Prometheus has no metrics from any agent", _MERGING)
    if not _values(client, "job", _CLUSTER_MODES):
        yield Finding("warn", "Prometheus has no metrics from `jobmeter cluster`", _MERGING)
    missing = _values(client, "node", f"count by (node) (hpc_node_cpus) unless {_AGENTS}")
    if nodes and missing:
        text = f"Prometheus has no metrics from the agents of {some_of('node', missing)}"
        yield Finding("warn", text, "run `sudo jobmeter doctor` there")
    if doubled := _values(client, "node", f"{_AGENTS} > 1"):
        jobs = _values(client, "job", "count by (job) (jobmeter_node_info)")
        text = f"Prometheus scrapes {some_of('node', doubled)} twice, which doubles sums"
        yield Finding(
            "warn", text, f"list each node in only one of the scrape jobs {', '.join(jobs)}"
        )


def _targets(client: Client) -> Iterator[Finding]:
    jobs = _values(client, "job", "count by (job) (jobmeter_node_info or hpc_scheduler_info)")
    ours = {"jobmeter", "jobmeter-cluster", *jobs}
    down: dict[str, list[str]] = defaultdict(list)
    intervals: dict[str, str] = {}
    for target in _data(client, "targets", state="active")["activeTargets"]:
        if (job := target["labels"].get("job")) in ours:
            intervals[job] = target["scrapeInterval"]
            if target["health"] == "down":
                cause = target["lastError"].rpartition(": ")[2]
                down[cause].append(target["labels"]["instance"])
    for cause, instances in sorted(down.items(), key=lambda item: -len(item[1]))[:_MOST_CAUSES]:
        text = f"Prometheus cannot scrape {some_of('target', instances)}: {cause}"
        yield Finding("warn", text, "run `sudo jobmeter doctor` there")
    for job, interval in intervals.items():
        text = f"Prometheus scrapes {job} every {interval}"
        if duration(interval) > _LONGEST_INTERVAL:
            fix = "give that scrape job this line:\nscrape_interval: 30s"
            yield Finding("warn", f"{text}, and so misses peaks and the ends of jobs", fix)
        else:
            yield Finding("ok", text)


def _rules(client: Client) -> Iterator[Finding]:
    groups = {group["name"]: group["rules"] for group in _data(client, "rules")["groups"]}
    for name, what in _RULE_GROUPS.items():
        if name not in groups:
            fix = "add this to prometheus.yml:\nrule_files: [/usr/share/jobmeter/rules/*.yml]"
            yield Finding("warn", f"Prometheus lacks jobmeter's {what}", fix)
    ours = [
        rule for name, rules in groups.items() if name.startswith("jobmeter-") for rule in rules
    ]
    if failing := [rule for rule in ours if rule["health"] == "err"]:
        names = some_of("rule", [rule["name"] for rule in failing])
        yield Finding("warn", f"Prometheus cannot evaluate {names}: {failing[0]['lastError']}")
    elif ours:
        yield Finding("ok", f"Prometheus evaluates {len(ours)} of jobmeter's rules")
