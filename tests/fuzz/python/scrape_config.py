"""A collector's configuration file, as `scrape-config --merge` edits it."""

from jobmeter.cli.scrape_config import config_file, formats, yaml_text
from tests.cli.test_scrape_config import OPS_AGENT, PROMETHEUS

SEEDS = [
    PROMETHEUS.encode(),
    OPS_AGENT.encode(),
    b"---\nx: &a {b: [1]}\nscrape_configs:\n- job_name: jobmeter-cluster\n  <<: *a\n",
    b"metrics:\r\n  receivers: {}  # none\r\n  service:\r\n    pipelines: ~",
]
_JOBS = [formats.cluster_job("head:9341")]


def fuzz_one(data):
    name = "ops-agent" if b"metrics" in data else "prometheus"
    try:
        merged = config_file.edited(data.decode(), name, _JOBS)
        removed = config_file.edited(merged, name, None)
    except ValueError:
        return
    assert "head:9341" in repr(yaml_text.load(merged))
    assert config_file.edited(merged, name, _JOBS) == merged
    assert "head:9341" not in removed or b"head:9341" in data
