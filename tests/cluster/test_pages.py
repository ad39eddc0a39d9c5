"""The families on cluster mode's pages, and how their labels are written."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from jobmeter.cluster.page_writer import PageWriter, labels
from jobmeter.export.agent_series import FAMILIES
from tests.support.sites import DATA, Series

pytest_plugins = ["tests.support.site_fixtures"]

SLURM_PAGES = ("jobs", "nodes", "partitions", "scheduler", "jobs-users-accts")


def declared(path, text):
    """A line for each name on a page, with its type and every label that it has."""
    types = dict(line.split()[2:] for line in text.split("\n") if line.startswith("# TYPE "))
    found = {}
    for sample in Series(text).samples:
        found.setdefault(sample.name, set()).update(sample.labels)
    for name, names in found.items():
        kind = types.get(name) or types[name.rpartition("_")[0]]
        yield " ".join([path, name, kind, *sorted(names)])


def test_names_types_and_labels_are_those_released(slurm):
    slurm.write("sshare.txt", "root|\n physics|0.25\n")
    monitor = slurm.monitor("native", "vpenso", "mso4sc")
    monitor.poll()
    paths = ["/metrics", *(f"/metrics/{name}" for name in SLURM_PAGES)]
    lines = [line for path in paths for line in declared(path, monitor.page(path).text)]
    assert sorted(lines) == (DATA / "families.txt").read_text().splitlines()


def test_its_own_series_have_the_agents_names_and_help(pbs):
    families = text_string_to_metric_families(pbs.monitor().poll().text)
    ours = {
        family.samples[0].name: family.documentation
        for family in families
        if not family.name.startswith(("hpc_", "jobmeter_cluster_"))
    }
    assert {"jobmeter_errors_total", "process_cpu_seconds_total"} <= ours.keys()
    assert ours.items() <= {family.name: family.help for family in FAMILIES}.items()


@pytest.mark.parametrize(
    ("queues", "expected"),
    [
        ([""], {}),
        (['a"\\\n'], {"queue": 'a"\\\n'}),
        (["日" * 86, "日" * 87], {"queue": "日" * 85}),
    ],
)
def test_small_and_large_families_cut_and_escape_alike(queues, expected):
    page = PageWriter()
    page.add_by("queue", "small", "By the library.", dict.fromkeys(queues, 1))
    page.add_large("large", "By the fast writer.", [(labels(queue=name), 1) for name in queues])
    assert [sample.labels for sample in Series(bytes(page).decode()).samples] == [expected] * 2
