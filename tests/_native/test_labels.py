"""The one label escaper, under the rules of the agent's page and of cluster mode's."""

import os

from hypothesis import given
from hypothesis import strategies as st

from jobmeter._native import text
from jobmeter.export import labels
from tests.support.pages import Page


@given(st.binary(max_size=400) | st.text('"\\\n\rn{},= é').map(str.encode))
def test_any_bytes_make_a_label_that_prometheus_reads_back(raw):
    page = Page(b"series{%b} 1\n" % labels.render({"name": os.fsdecode(raw)}))
    ((_, read, *_),) = page.samples
    whole = raw.decode(errors="replace")
    assert whole.startswith(read["name"])
    assert min(len(whole.encode()), 253) <= len(read["name"].encode()) <= 256
    assert labels.clean(os.fsdecode(raw)) == read["name"]


def test_the_agent_shows_empty_values_and_zeros_and_cluster_mode_does_not():
    values = {"none": None, "empty": "", "zero": 0, "name": 'a"\\\n'}
    assert labels.render(values) == rb'empty="",zero="0",name="a\"\\\n"'
    assert text.labels(**values) == r'{name="a\"\\\n"}'
    assert (labels.render({"none": None}), text.labels(zero=0)) == (b"", "")


def test_a_value_is_cut_between_characters_unless_it_is_whole():
    long = "x" + "é" * 9000
    assert labels.clean(long) == "x" + "é" * 127
    assert labels.clean(labels.Whole(long)) == long
    rendered = labels.render({"cut": long, "whole": labels.Whole(long)})
    assert rendered.decode() == f'cut="{long[:128]}",whole="{long}"'


def test_a_set_holds_any_number_of_labels():
    values = {f"label{n}": '"' * 256 for n in range(40)}
    ((_, read, *_),) = Page(f"series{text.labels(**values)} 1\n".encode()).samples
    assert read == values
