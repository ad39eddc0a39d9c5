"""The tables of `jobmeter jobs` and of the report."""

import pytest

from jobmeter.cli.jobs import table
from jobmeter.views.text_table import text_table


def test_jobs_are_listed_flush_left_and_two_spaces_apart():
    gpus = [{"gpu": "0", "uuid": "GPU-a"}, {"gpu": "1", "gpu_instance": "7"}, {"uuid": "GPU-c"}]
    jobs = [
        {"jobid": "7", "user": "alice", "cpus": 4, "cpu_usage_seconds_total": 3725.9, "gpus": gpus},
        {"jobid": "77.10", "cpus": 128, "memory_usage_bytes": 3 << 29, "name": "a\x1b[2J\nb"},
    ]
    assert table(jobs).split("\n") == [
        "JOB    USER   CPUS  CPU TIME  MEMORY   GPUS         NAME",
        "7      alice  4     1:02:05   -        0,1.7,GPU-c  -",
        r"77.10  -      128   -         1.5 GiB  -            a\x1b[2J\nb",
    ]


@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.parametrize("text", ["1e5", "00123", "nan", "1.50", "1,000", "True"])
def test_text_that_looks_like_a_number_stays_as_it_is(text, numeric):
    assert text_table([["1", "2"], [text, text]], numeric).split() == ["1", "2", text, text]


def test_wide_characters_line_up():
    jobs = [{"jobid": "1", "user": "解析者", "cpus": 2}, {"jobid": "2", "user": "bob", "cpus": 4}]
    assert table(jobs).split("\n") == [
        "JOB  USER    CPUS",
        "1    解析者  2",
        "2    bob     4",
    ]


def test_the_reports_figures_are_flush_right():
    rows = [["Node", "Cores"], ["node01", "8"], ["n2", "128"]]
    assert text_table(rows, numeric=True).split("\n") == [
        "Node      Cores",
        "node01        8",
        "n2          128",
    ]
