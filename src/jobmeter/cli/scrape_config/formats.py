"""Our scrape jobs, and their place in each collector's configuration."""

import argparse
import copy
import logging
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, cast

from jobmeter.base.findings import some_of
from jobmeter.base.flags import duration
from jobmeter.cli.scrape_config.login import LOGIN_KEYS
from jobmeter.cluster.settings import AGENT_PORT
from jobmeter.cluster.targets import TARGETS_PATH, target_groups
from jobmeter.compat.slurmctld.scrape_jobs import JOB_PATHS

log = logging.getLogger(__name__)

Config = dict[str, Any]
Part = TypeVar("Part", dict[str, Any], list[Any])

_NODES, _CLUSTER = "jobmeter", "jobmeter-cluster"
_OURS = (_NODES, _CLUSTER, *JOB_PATHS)
_DISCOVERY_KEYS = ("static_configs", "http_sd_configs")
_RECEIVER = "jobmeter"
# Prometheus's default. A finished job stays on the agent's page for two of these.
_LONGEST_INTERVAL = "1m"
_INTERVAL = "30s"
_RULES = "/usr/share/jobmeter/rules/*.yml"


def listed_nodes_job(targets: dict[str, str]) -> Config:
    return {"job_name": _NODES, "static_configs": target_groups(targets)}


def discovered_nodes_job(cluster: str) -> Config:
    return {"job_name": _NODES, "http_sd_configs": [{"url": f"http://{cluster}{TARGETS_PATH}"}]}


def cluster_job(cluster: str) -> Config:
    return {"job_name": _CLUSTER, "static_configs": [{"targets": [cluster]}]}


def merged_cluster(config: object) -> str | None:
    """The target of our `cluster_job`, in a configuration of either format."""
    match config:
        case {"metrics": {"receivers": {"jobmeter": {"config": inner}}}}:
            return merged_cluster(inner)
        case {"scrape_configs": list(jobs)}:
            match [job for job in jobs if _name(job) == _CLUSTER]:
                case [{"static_configs": [{"targets": [str(address)]}]}]:
                    return address
    return None


class PrometheusFormat:
    """Adds our scrape jobs to a prometheus.yml, and removes them.

    Each method changes the configuration in place, and raises `ValueError` for a bad one.
    """

    distinctive_keys: Sequence[str] = ("scrape_configs", "rule_files", "alerting", "remote_write")
    takes_rules = True

    def add(self, config: Config, jobs: Sequence[Config]) -> None:
        """Adds or updates the jobs. What the site has added to one, such as a password, stays."""
        present = _part(config, "scrape_configs", [])
        inherited = _inherited_interval(config)
        if self.takes_rules and _NODES in {*map(_name, jobs)} - {*map(_name, present)}:
            _add_rules(config)
        for job in copy.deepcopy(jobs):
            other = next((each for each in present if _name(each) == job["job_name"]), None)
            if other is None:
                present.append(other := {})
            # A site's own interval stays, unless it is too long to see the end of every job.
            most = duration(_LONGEST_INTERVAL if other else _INTERVAL)
            _update(other, job)
            # Prometheus refuses a job whose own timeout is above its interval.
            is_free = _name(other) in (_NODES, _CLUSTER) and "scrape_timeout" not in other
            if is_free and inherited > most:
                other.setdefault("scrape_interval", _INTERVAL)
        _log_in_for_discovery(present)
        _warn_of_doubles(present)

    def remove(self, config: Config) -> None:
        jobs = _part(dict(config), "scrape_configs", [])
        _keep(config, "scrape_configs", [job for job in jobs if _name(job) not in _OURS])
        files = _part(dict(config), "rule_files", [])
        _keep(config, "rule_files", [file for file in files if file != _RULES])


class OpsAgentFormat(PrometheusFormat):
    """The same for Google's Ops Agent, where they lie in a receiver that a pipeline names."""

    distinctive_keys = ("metrics", "logging", "combined", "traces")
    takes_rules = False

    def add(self, config: Config, jobs: Sequence[Config]) -> None:
        metrics = _part(config, "metrics", {})
        receiver = _part(_part(metrics, "receivers", {}), _RECEIVER, {})
        if receiver.setdefault("type", "prometheus") != "prometheus":
            raise ValueError(
                f"the receiver {_RECEIVER} is not jobmeter's: its type is not prometheus"
            )
        super().add(_part(receiver, "config", {}), jobs)
        pipelines = _part(_part(metrics, "service", {}), "pipelines", {})
        # In two pipelines, each point would be written twice.
        if not any(_RECEIVER in _receivers(pipelines, name) for name in pipelines):
            _part(_part(pipelines, _RECEIVER, {}), "receivers", []).append(_RECEIVER)

    def remove(self, config: Config) -> None:
        metrics = dict(_part(dict(config), "metrics", {}))
        receivers = _part(dict(metrics), "receivers", {})
        service = dict(_part(dict(metrics), "service", {}))
        pipelines = dict(_part(dict(service), "pipelines", {}))
        if _part(dict(receivers), _RECEIVER, {}).get("type", "prometheus") != "prometheus":
            return
        for name in [name for name in pipelines if _RECEIVER in _receivers(pipelines, name)]:
            others = [other for other in _receivers(pipelines, name) if other != _RECEIVER]
            _keep(pipelines, name, {**pipelines[name], "receivers": others} if others else {})
        _keep(service, "pipelines", pipelines)
        _keep(metrics, "service", service)
        _keep(metrics, "receivers", {k: v for k, v in receivers.items() if k != _RECEIVER})
        _keep(config, "metrics", metrics)


FORMATS = {"prometheus": PrometheusFormat(), "ops-agent": OpsAgentFormat()}


def _add_rules(config: Config) -> None:
    """Only at the first merge, so that a site can take them out or keep a copy of its own."""
    # Prometheus's agent mode, which needs remote_write, refuses to start with rules.
    if "remote_write" in config and not config.get("rule_files"):
        log.warning(
            "did not add %s to rule_files: the file has remote_write, so this Prometheus may run "
            "in agent mode, which refuses rules",
            _RULES,
        )
    elif not any("jobmeter" in str(file) for file in _part(config, "rule_files", [])):
        config["rule_files"].append(_RULES)


def _update(old: Config, new: Config) -> None:
    match old.get("http_sd_configs"), new.get("http_sd_configs"):
        case [{"url": str(before)} as discovery], [{"url": str(url)}]:
            if before.lower().startswith("https:"):
                url = url.replace("http:", "https:", 1)
            replaced = LOGIN_KEYS if new.keys() & LOGIN_KEYS else ()
            kept = {key: value for key, value in discovery.items() if key not in replaced}
            new["http_sd_configs"] = [{**kept, "url": url}]
    if new.keys() & {"basic_auth", "authorization"}:  # of which a job can have only one
        for key in {"basic_auth", "authorization"} - new.keys():
            old.pop(key, None)
    for key in set(_DISCOVERY_KEYS) - new.keys():
        old.pop(key, None)
    old.update(new)


def _log_in_for_discovery(jobs: Sequence[Config]) -> None:
    """The list of nodes comes from cluster mode, and so needs what its own scrape job has."""
    by_name = {_name(job): job for job in jobs}
    cluster = by_name.get(_CLUSTER, {})
    match by_name.get(_NODES):
        case {"http_sd_configs": [{"url": str(url)} as discovery]}:
            discovery = cast(Config, discovery)
            if cluster.get("scheme") == "https":
                discovery["url"] = url.replace("http:", "https:", 1)
            if not discovery.keys() & LOGIN_KEYS:
                discovery.update({k: copy.deepcopy(cluster[k]) for k in LOGIN_KEYS if k in cluster})


def _warn_of_doubles(jobs: Sequence[Config]) -> None:
    ours = {place for job in jobs if _name(job) == _NODES for place in _places(job)}
    for job in jobs:
        if _name(job) in _OURS:
            continue
        # With discovery we have no list, so any target on the agents' port is taken for a node.
        twice = [
            h
            for h, port in _places(job)
            if ((h, port) in ours if ours else port == str(AGENT_PORT))
        ]
        if twice:
            nodes = some_of("node", twice)
            log.warning("the scrape job %s scrapes %s too, which doubles sums", _name(job), nodes)


def _places(job: Config) -> Iterator[tuple[str, str]]:
    """The short host name and the port of each fixed target."""
    for group in _part(dict(job), "static_configs", []):
        for target in _part(dict(group), "targets", []) if isinstance(group, dict) else ():
            host, _, port = str(target).lower().rpartition(":")
            yield (host.partition(".")[0] if host[:1].isalpha() else host), port


def _part(parent: Config, key: str, empty: Part) -> Part:
    """`parent[key]`, which is made if it is missing."""
    if parent.get(key) is None:
        parent[key] = empty
    part = parent[key]
    if not isinstance(part, type(empty)):
        raise ValueError(f"{key} is not a {'list' if isinstance(empty, list) else 'mapping'}")
    return part


def _keep(parent: Config, key: str, rest: Config | list[Any]) -> None:
    """Sets `parent[key]` to `rest`, or removes it if empty, which the Ops Agent would reject."""
    if rest:
        parent[key] = rest
    elif parent.get(key):
        del parent[key]


def _inherited_interval(config: Config) -> float:
    text = _part(dict(config), "global", {}).get("scrape_interval") or _LONGEST_INTERVAL
    try:
        return duration(str(text))
    except argparse.ArgumentTypeError as error:
        raise ValueError(f"global.scrape_interval: {error}") from None


def _name(job: object) -> object:
    if not isinstance(job, dict):
        raise ValueError("an item of scrape_configs is not a mapping")
    if isinstance(name := job.get("job_name"), dict | list | set):
        raise ValueError("a job_name is not text")
    return name


def _receivers(pipelines: Config, name: str) -> list[Any]:
    return _part(dict(_part(dict(pipelines), name, {})), "receivers", [])
