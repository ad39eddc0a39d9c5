"""`jobmeter scrape-config`, judged by promtool, a real Prometheus and the Ops Agent's schema."""

import os
import subprocess

import pytest
import trustme
from ruamel.yaml import YAML

from jobmeter.cli.main import main
from tests.support import scheduler_stand_in
from tests.support.prometheus_server import run_prometheus
from tests.support.sites import jobmeter, serving

pytest_plugins = ["tests.support.site_fixtures"]

CONTROLLER = "--slurm.controller=ctl.example.org:6817"
OPS = "--format=ops-agent"
PAGES = ["/metrics/jobs", "/metrics/nodes", "/metrics/partitions", "/metrics/scheduler"]

PROMETHEUS = """\
# The site's own.
global:
    scrape_interval: 15s   # not the default

scrape_configs:
    # Every node.
    - job_name: "node"
      static_configs:
          - targets: ['localhost:9100']  # for now

    -
      job_name: bare
      honor_labels: yes
      params:

# Rules come later.
rule_files: []
"""
OPS_AGENT = """\
logging:
  receivers:
    syslog: {type: files, include_paths: [/var/log/messages]}
metrics:
  receivers:
    # Twice a minute.
    hostmetrics:
      type: hostmetrics
      collection_interval: 30s  # dear
  service:
    pipelines:
      default_pipeline:
        receivers: [hostmetrics]
# The end.
"""


def load(text):
    return YAML(typ="safe").load(text)


@pytest.fixture
def run(capsys):
    def scrape_config(*flags, status=0):
        assert main(["scrape-config", *map(str, flags)]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return scrape_config


@pytest.fixture
def check(tmp_path):
    """The scrape jobs of a configuration that its collector would accept, by name."""

    def accepted(text):
        if "metrics" in (config := load(text)):
            YAML().dump(config := ops_agent_scraping(config), tmp_path / "checked.yml")
        else:
            (tmp_path / "checked.yml").write_bytes(text.encode())
        subprocess.run(["promtool", "check", "config", tmp_path / "checked.yml"], check=True)
        return {job["job_name"]: job for job in config["scrape_configs"]}

    return accepted


def ops_agent_scraping(config):
    """The rules of the agent's configuration guide, and of its confgenerator/prometheus.go."""
    assert config.keys() <= {"logging", "metrics", "combined", "traces", "global"}
    metrics = config["metrics"]
    assert metrics.keys() <= {"receivers", "processors", "service"}
    assert metrics["service"].keys() <= {"pipelines", "log_level"}
    used = []
    for pipeline in metrics["service"]["pipelines"].values():
        assert pipeline.keys() <= {"receivers", "processors"}
        assert set(pipeline["receivers"]) <= {*metrics["receivers"], "hostmetrics"}
        used += pipeline["receivers"]
    assert used.count("jobmeter") == 1
    receiver = metrics["receivers"]["jobmeter"]
    assert receiver.keys() == {"type", "config"}
    assert receiver["type"] == "prometheus"
    assert receiver["config"].keys() <= {"scrape_configs", "global"}
    assert receiver["config"]["scrape_configs"]
    for job in receiver["config"]["scrape_configs"]:
        assert not job.get("honor_labels")
        assert not [key for key in job if key.endswith("_sd_configs")]
    return receiver["config"]


def targets(job):
    return [target for group in job["static_configs"] for target in group["targets"]]


@pytest.mark.parametrize("form", ["--format=prometheus", OPS])
def test_every_node_once_cluster_mode_and_the_controller(slurm, run, check, form):
    text = run(form, CONTROLLER, "--cluster.address=head:9341")
    nodes, cluster, *controller = check(text).values()
    rows = scheduler_stand_in.table(slurm.read("sinfo.txt"), scheduler_stand_in.SINFO)
    names = {row["NodeList"] for row in rows if row["StateLong"] != "future"}
    assert targets(nodes) == [f"{name}:9307" for name in sorted(names)]
    assert targets(cluster) == ["head:9341"]
    assert [job["metrics_path"] for job in controller] == PAGES
    assert {target for job in controller for target in targets(job)} == {"ctl.example.org:6817"}
    assert "MetricsType=metrics/openmetrics" in text


def test_a_pbs_host_is_one_target_however_many_vnodes_it_has(pbs, run, check):
    groups = check(run("--agent.port=9999"))["jobmeter"]["static_configs"]
    assert [group["labels"]["instance"] for group in groups] == ["node1", "node2", "node3"]
    assert all(group["targets"][0].endswith(":9999") for group in groups)


def test_prometheus_finds_its_targets(slurm, run):
    row = next(line for line in slurm.read("sinfo.txt").splitlines() if line.startswith("node1|"))
    slurm.write("sinfo.txt", row.replace("node1", "127.0.0.1") + "\n")
    # A second cluster mode stands in for the node's agent.
    with serving() as agent:
        port = f"--agent.port={agent.address.partition(':')[2]}"
        with serving(port) as cluster:
            # One Prometheus for both, since each takes five seconds to find its first target.
            address, kinds = f"--cluster.address={cluster.address}", ("static", "http")
            jobs = [
                job | {"job_name": f"{job['job_name']}/{kind}"}
                for kind in kinds
                for job in load(run(f"--discovery={kind}", port, address))["scrape_configs"]
            ]
            with run_prometheus(*jobs, interval="1s") as prometheus:
                for kind in kinds:
                    agents, queues = f'job="jobmeter/{kind}"', f'job="jobmeter-cluster/{kind}"'
                    assert prometheus.value(f'up{{{agents},instance="127.0.0.1"}} == 1')
                    pending = f'sum(hpc_queue_jobs{{{queues},state="pending"}})'
                    assert prometheus.value(pending) == 65


def test_a_controller_before_25_11_is_refused(site, run):
    assert "/metrics/partitions" in run(CONTROLLER, "--slurm.version=25.05.3", status=1)
    site.load("slurm-24.11.7-v2")
    assert "Slurm 24.11.7" in run(CONTROLLER, status=1)
    assert "slurmctld-jobs" in run(CONTROLLER, "--slurm.version=25.11")


@pytest.mark.parametrize("installed", [False, True])
def test_with_no_scheduler_in_reach_the_controller_stands_alone(site, run, check, installed):
    if installed:
        site.load("slurm-26.05.3-v2").script("sinfo", '[ "$1" = -V ] && answer -V')
    done = jobmeter("scrape-config", CONTROLLER)
    assert done.returncode == 0
    assert [job["metrics_path"] for job in check(done.stdout).values()] == PAGES
    assert "cannot reach a scheduler" in done.stderr
    assert "--cluster.ssh" in run(status=1)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--slurm.controller=ctl", "HOST:PORT"),
        ("--slurm.controller=http://ctl:6817", "HOST:PORT"),
        ("--slurm.version=latest", "such as 25.11"),
        ("--remove", "--merge"),
        ("--discovery=http", "only fixed targets"),
    ],
)
def test_bad_flags(site, flag, cause):
    done = jobmeter("scrape-config", OPS, flag)
    assert done.returncode
    assert cause in done.stderr


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["plain", "bom"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("--format=prometheus", PROMETHEUS),
        ("--format=prometheus", "global:\n  scrape_interval: 5s\n"),
        (OPS, OPS_AGENT),
        (OPS, "metrics:\n  processors:\n    f:\n      type: exclude_metrics\n"),
        (OPS, "# Only a comment, as it is installed.\n"),
        (OPS, "---\n"),
        (OPS, ""),
    ],
    ids=range(7),
)
def test_merging_adds_lines_once_and_removing_gives_the_file_back(
    site, run, check, tmp_path, form, text, newline, mark
):
    file = tmp_path / "config.yml"
    file.write_bytes(original := (mark + text.replace("\n", newline)).encode())
    run(form, CONTROLLER, f"--merge={file}")
    merged, inode = file.read_bytes(), file.stat().st_ino
    assert "slurmctld-scheduler" in check(merged.decode())
    lines = iter(merged.decode("utf-8-sig").splitlines())
    assert all(line in lines for line in text.splitlines())
    assert not text or merged.count(b"\n") == merged.count(newline.encode())

    assert "nothing to change" in run(form, CONTROLLER, f"--merge={file}")
    assert (file.read_bytes(), file.stat().st_ino) == (merged, inode)
    run(form, f"--merge={file}", "--remove")
    assert file.read_bytes() == original


@pytest.mark.parametrize(
    "text",
    [
        "metrics:  # kept\n",
        "metrics:\n  receivers: {}  # kept\n  service:\n    pipelines: ~",
        '# kept\n{"metrics": {"receivers": {"hostmetrics": {"type": "hostmetrics"}}}}',
        "metrics:\n  receivers:\n    hostmetrics:\n      type: |-\n        hostmetrics\n\n# kept\n",
    ],
)
def test_empty_and_inline_parents_are_filled(site, run, check, tmp_path, text):
    (file := tmp_path / "config.yaml").write_text(text)
    run(OPS, CONTROLLER, f"--merge={file}")
    assert len(check(file.read_text())) == 4
    run(OPS, f"--merge={file}", "--remove")
    assert "# kept" in file.read_text()
    others = {"metrics": {"receivers": {"hostmetrics": {"type": "hostmetrics"}}}}
    assert load(file.read_text()) == (others if "hostmetrics" in text else None)


@pytest.mark.parametrize(
    "text",
    [
        PROMETHEUS.replace("   # not", "\t# not").replace("configs:\n", "configs:\t# tab\n"),
        PROMETHEUS.replace("15s   # not the default", "\t15s\t").replace("yes", "yes\t"),
        *(
            f"scrape_configs:\n- job_name: a\n  relabel_configs:\n  - target_label: b\n    {line}\n"
            for line in ("separator: =", "separator: <<", "regex: 2024-13-45", "regex: !own 0b_")
        ),
        "scrape_configs:\n- job_name: &name a\n- job_name: &name b\n",
    ],
    ids=range(7),
)
def test_what_promtool_accepts_is_merged_and_given_back(site, run, tmp_path, text):
    (file := tmp_path / "prometheus.yml").write_text(text)
    subprocess.run(["promtool", "check", "config", file], check=True)
    run(CONTROLLER, f"--merge={file}")
    subprocess.run(["promtool", "check", "config", file], check=True)
    assert "job_name: slurmctld-jobs" in file.read_text()
    run(f"--merge={file}", "--remove")
    assert file.read_text() == text


@pytest.mark.parametrize(
    ("settings", "own", "interval"),
    [
        ("{scrape_interval: 5m, scrape_timeout: 2m}", "", "30s"),
        ("{scrape_interval: 1m30s}", "", "30s"),
        ("{scrape_interval: 60s}", "", None),
        ("", "", None),
        ("{scrape_interval: 5m}", "scrape_interval: 3m", "3m"),
        ("{scrape_interval: 5m}", "scrape_timeout: 2m", None),
    ],
)
def test_our_jobs_inherit_no_interval_that_misses_a_jobs_end(
    run, check, tmp_path, settings, own, interval
):
    text = f"global: {settings}\nscrape_configs:\n- job_name: jobmeter\n  {own}\n"
    (file := tmp_path / "prometheus.yml").write_text(text)
    run("--discovery=http", f"--merge={file}")
    assert check(file.read_text())["jobmeter"].get("scrape_interval") == interval


def test_a_new_node_list_keeps_what_the_site_added_to_our_job(slurm, run, check, tmp_path):
    file = tmp_path / "prometheus.yml"
    run(f"--merge={file}")
    ours = "- job_name: jobmeter\n"
    file.write_text(file.read_text().replace(ours, f"{ours}  scheme: https  # since March\n"))
    slurm.edit("sinfo.txt", "cloud2|", "aardvark|")
    run(f"--merge={file}")
    nodes = targets(check(file.read_text())["jobmeter"])
    assert "aardvark:9307" in nodes
    assert "cloud2:9307" not in nodes

    # An outage must not cost the file its nodes.
    slurm.script("sinfo", "exit 1")
    run(f"--merge={file}", CONTROLLER)
    assert targets(check(file.read_text())["jobmeter"]) == nodes

    run(f"--merge={file}", "--discovery=http")
    assert check(file.read_text())["jobmeter"].keys() == {
        "job_name",
        "scheme",
        "scrape_interval",
        "http_sd_configs",
    }
    assert "  scheme: https  # since March\n" in file.read_text()


@pytest.mark.parametrize("form", ["prometheus", "ops-agent"])
def test_a_second_merge_keeps_cluster_modes_address(slurm, run, tmp_path, form):
    flags = f"--merge={tmp_path}/config.yml", f"--format={form}"
    run(*flags, "--cluster.address=head:9341")
    assert "nothing to change" in run(*flags)


def test_our_receiver_is_taken_out_of_a_pipeline_that_the_site_moved_it_to(site, run, tmp_path):
    (file := tmp_path / "config.yaml").write_text(OPS_AGENT.replace("cs]", "cs, jobmeter]"))
    run(OPS, CONTROLLER, f"--merge={file}")
    assert ops_agent_scraping(load(file.read_text()))
    run(OPS, f"--merge={file}", "--remove")
    assert load(file.read_text()) == load(OPS_AGENT)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"metrics:\n  receivers: [\n", "line 3"),
        (b"metrics:\n\treceivers:\n", "line 2"),
        (b"metrics: {}\nmetrics: {}\n", "duplicate key"),
        (b"a: 1\n---\nb: 2\n", "another document"),
        (b"- metrics\n", "not a mapping"),
        (b"metrics:\n  receivers: [a]\n", "receivers is not a mapping"),
        (b"# caf\xe9\n", "utf-8"),
        (PROMETHEUS.encode(), "--format=prometheus"),
    ],
)
@pytest.mark.parametrize("action", [CONTROLLER, "--remove"])
def test_a_malformed_file_is_left_untouched(site, run, tmp_path, content, cause, action):
    (file := tmp_path / "config.yaml").write_bytes(content)
    assert cause in run(OPS, action, f"--merge={file}", status=1)
    assert file.read_bytes() == content


@pytest.mark.parametrize("name", ["[]", "{a: b}"])
@pytest.mark.parametrize("action", [CONTROLLER, "--remove"])
def test_a_job_name_that_is_no_text_is_refused(site, run, tmp_path, name, action):
    (file := tmp_path / "prometheus.yml").write_text(text := f"scrape_configs:\n- job_name: {name}")
    assert "a job_name is not text" in run(action, f"--merge={file}", status=1)
    assert file.read_text() == text


@pytest.mark.parametrize("key", ["scrape_configs: *jobs", "<<: {scrape_configs: *jobs}"])
def test_a_list_that_an_anchor_shares_is_left_untouched(site, run, tmp_path, key):
    (file := tmp_path / "prometheus.yml").write_text(text := f"x: &jobs\n- job_name: a\n{key}\n")
    assert "anchor" in run(CONTROLLER, f"--merge={file}", status=1)
    assert file.read_text() == text


def test_a_link_and_the_files_mode_stay(site, run, tmp_path):
    (directory := tmp_path / "etc").mkdir()
    file, link = directory / "real.yml", directory / "link.yml"
    run(f"--merge={file}", "--remove")
    assert not file.exists()
    file.touch()
    file.chmod(0o640)
    link.symlink_to(file.name)
    run(CONTROLLER, f"--merge={link}")
    assert link.is_symlink()
    assert "slurmctld" in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(directory)) == ["link.yml", "real.yml"]
    assert "No such file" in run(CONTROLLER, f"--merge={tmp_path}/no/such.yml", status=1)
    assert "not a regular file" in run(CONTROLLER, f"--merge={directory}", status=1)


DISCOVERING = ("--discovery=http", "--cluster.address=head:9341")


def test_a_first_merge_writes_the_interval_and_the_rules_and_a_later_one_leaves_them(
    run, check, tmp_path
):
    (file := tmp_path / "prometheus.yml").write_text("rule_files: [site/*.yml]\n")
    run(*DISCOVERING, f"--merge={file}")
    assert {job["scrape_interval"] for job in check(file.read_text()).values()} == {"30s"}
    config = load(file.read_text())
    assert config["rule_files"] == ["site/*.yml", "/usr/share/jobmeter/rules/*.yml"]
    run(f"--merge={file}", "--remove")
    assert load(file.read_text()) == {"rule_files": ["site/*.yml"]}
    del config["rule_files"], config["scrape_configs"][0]["scrape_interval"]
    YAML().dump(config, file)
    assert "nothing to change" in run(*DISCOVERING, f"--merge={file}")


def test_a_prometheus_agent_gets_no_rules(run, tmp_path):
    (file := tmp_path / "prometheus.yml").write_text("remote_write: [{url: 'http://far/'}]\n")
    run(*DISCOVERING, f"--merge={file}")
    subprocess.run(["promtool", "check", "config", "--agent", file], check=True)


def test_tls_and_the_password_are_written_and_outlast_a_second_merge(run, check, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    (tmp_path / "password").write_text("sesame")
    (login := tmp_path / "login.yml").write_text(
        "tls_config: {ca_file: ca.pem}\nbasic_auth: {username: p, password_file: password}\n"
    )
    file = tmp_path / "prometheus.yml"
    run(*DISCOVERING, f"--merge={file}", f"--http.config.file={login}")
    assert "nothing to change" in run(*DISCOVERING, f"--merge={file}")
    run("--discovery=http", "--cluster.address=moved:9341", f"--merge={file}")
    nodes, cluster = check(file.read_text()).values()
    (discovery,) = nodes["http_sd_configs"]
    assert discovery["url"] == "https://moved:9341/api/v1/targets"
    assert nodes["scheme"] == cluster["scheme"] == "https"
    for part in (nodes, cluster, discovery):
        assert part["tls_config"] == {"ca_file": f"{tmp_path}/ca.pem"}
        assert part["basic_auth"] == {"username": "p", "password_file": f"{tmp_path}/password"}

    login.write_text("basic_auth: {username: p, password: sesame}\n")
    said = run(*DISCOVERING, f"--http.config.file={login}", status=1)
    assert ("use password_file" in said, "sesame" in said) == (True, False)


def test_what_the_site_wrote_into_the_discovery_stays(run, tmp_path):
    (file := tmp_path / "prometheus.yml").write_text(
        "scrape_configs:\n- job_name: jobmeter\n  http_sd_configs:\n"
        "  - url: https://head:9341/api/v1/targets\n    refresh_interval: 5m\n"
        "    basic_auth: {username: p, password: sesame}\n"
    )
    before = load(file.read_text())["scrape_configs"][0]
    run(*DISCOVERING, f"--merge={file}")
    assert load(file.read_text())["scrape_configs"][0] == before


@pytest.mark.parametrize("discovery", ["static", "http"])
@pytest.mark.parametrize(
    ("target", "warns"), [("NODE1.example.org:9307", True), ("node1:9100", False)]
)
def test_it_warns_of_a_node_that_is_scraped_twice(slurm, tmp_path, discovery, target, warns):
    (file := tmp_path / "prometheus.yml").write_text(
        f"scrape_configs: [{{job_name: pbs, static_configs: [{{targets: ['{target}']}}]}}]\n"
    )
    done = jobmeter("scrape-config", f"--discovery={discovery}", f"--merge={file}")
    assert (done.returncode, "the scrape job pbs scrapes node node1 too" in done.stderr) == (
        0,
        warns,
    )
