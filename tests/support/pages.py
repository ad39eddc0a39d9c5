"""Pages of series, read by Prometheus's own parser and checked by its own linter."""

import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families


class Page:
    def __init__(self, text):
        self.text = text if isinstance(text, str) else text.decode()
        families = text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]
        keys = {(sample.name, *sorted(sample.labels.items())) for sample in self.samples}
        assert len(keys) == len(self.samples), "the page holds a series twice"

    def find(self, name, /, **labels):
        wanted = {label: str(value) for label, value in labels.items()}.items()
        return [s for s in self.samples if s.name == name and wanted <= s.labels.items()]

    def value(self, name, /, **labels):
        """The one such series' value, or None."""
        found = self.find(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def job(self, jobid, series, **labels):
        return self.value(f"hpc_job_{series}", jobid=jobid, **labels)

    def info(self, jobid, **labels):
        (sample,) = self.find("hpc_job_info", jobid=jobid, **labels)
        return sample.labels

    def jobids(self):
        return sorted(sample.labels["jobid"] for sample in self.find("hpc_job_info"))

    def errors(self):
        counters = self.find("jobmeter_errors_total")
        return {sample.labels["source"]: sample.value for sample in counters if sample.value}

    def lint(self):
        """What `promtool check metrics` has to say."""
        checked = subprocess.run(
            ["promtool", "check", "metrics"], input=self.text, capture_output=True, text=True
        )
        return checked.stdout + checked.stderr or (checked.returncode or "")


def jobmeter(*arguments, under=(), **options):
    """Run a command as its user would."""
    command = [*under, sys.executable, "-m", "jobmeter", *map(str, arguments)]
    options = {"capture_output": True, "text": True, "timeout": 120, **options}
    return subprocess.run(command, **options)


def read_once(rootfs, *flags, **options):
    """The page of `jobmeter metrics`, with what it logged as `log`."""
    done = jobmeter("metrics", f"--path.rootfs={rootfs}", *flags, text=False, **options)
    assert done.returncode == 0, done.stderr
    page = Page(done.stdout)
    page.log = done.stderr.decode()
    return page
