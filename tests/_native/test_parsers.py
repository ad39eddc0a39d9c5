"""Every parser against its twin, and against the values that a text was made from."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobmeter._native import sampler
from jobmeter._native.text import parse_pbs_records
from jobmeter.schedulers.pbs import job_file
from tests._native import twin
from tests.support import recordings
from tests.support.fake_node.pbs import pbs_job_file

NAMES = [b"anon", b"anon_thp", b"some", b"rbytes", b"Read"]
PIECES = [*NAMES, *b"max total= 8:0 259:1 4294967296:0 - , = : x \0 \xff".split(), b"\r", b"\t"]
numbers = st.integers(0, 2**63) | st.integers(0, 300) | st.integers(2**64 - 3, 2**64 + 1)
pieces = st.sampled_from(PIECES) | st.sampled_from([b" ", b"\n"]) | numbers.map(b"%d".__mod__)
noise = st.lists(pieces, max_size=12).map(b"".join)
lines = st.lists(st.lists(pieces, max_size=5).map(lambda words: b" ".join(words) + b"\n"))
texts = noise | lines.map(b"".join)
words = st.text("abcxyz", min_size=1, max_size=6)


def agree(text):
    assert sampler.parse_number(text) == twin.number(text)
    assert sampler.parse_cpu_list(text) == twin.cpu_list(text)
    assert sampler.count_ids(text) == twin.ids(text)
    assert sampler.parse_devices(text, NAMES) == twin.devices(text, NAMES)
    for pressure in (False, True):
        assert sampler.parse_keyed(text, NAMES, pressure) == twin.keyed(text, NAMES, pressure)


@settings(max_examples=400)
@given(texts)
def test_the_cgroup_parsers_agree_with_their_twins(text):
    agree(text)


@pytest.mark.parametrize("name", [recordings.SLURM[-1], recordings.PBS_WITH_CGROUPS[-1]])
def test_they_agree_on_a_real_nodes_files(tmp_path, name):
    rootfs = recordings.unpack(name, tmp_path)
    contents = {path.read_bytes() for path in rootfs.glob("sys/fs/cgroup/**/*") if path.is_file()}
    assert len(contents) > 100
    for text in contents:
        agree(text)
    for path in rootfs.rglob("*.JB"):
        assert parse_pbs_records(path.read_bytes()) == twin.pbs_records(path.read_bytes())


@given(st.dictionaries(words, st.integers(0, 2**63), min_size=1, max_size=20), st.data())
def test_a_cut_file_gives_true_values_or_none(values, data):
    text = "".join(f"{name} {value}\n" for name, value in values.items()).encode()
    names = [name.encode() for name in values]
    assert sampler.parse_keyed(text, names) == (True, list(values.values()))
    _, found = sampler.parse_keyed(text[: data.draw(st.integers(0, len(text)))], names)
    assert all(value in (None, true) for value, true in zip(found, values.values(), strict=True))


@given(st.lists(st.integers(0, 500), unique=True).filter(lambda ends: len(ends) % 2 == 0))
def test_a_cpu_list_counts_its_cpus(ends):
    spans = list(zip(sorted(ends)[::2], sorted(ends)[1::2], strict=True))
    text = ",".join(f"{low}" if high == low + 1 else f"{low}-{high - 1}" for low, high in spans)
    assert sampler.parse_cpu_list(f"{text}\n".encode()) == sum(high - low for low, high in spans)


attributes = st.dictionaries(words, st.text(st.characters(min_codepoint=1, codec="utf-8")))


@given(attributes.filter(bool), st.sampled_from([96, 104]), st.integers(1, 300), st.binary())
def test_a_job_file_gives_back_its_attributes(values, overhead, header_words, trailer):
    content = pbs_job_file(values, overhead, header_words * 4) + trailer
    assert job_file.parse(content).attributes == values


@given(attributes, st.data())
def test_a_damaged_job_file_is_read_as_by_the_twin(values, data):
    content = bytearray(pbs_job_file(values, header=8))
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(content)))
        content[at : at + data.draw(st.sampled_from([0, 1, 4, 999]))] = data.draw(st.binary())
    assert parse_pbs_records(bytes(content)) == twin.pbs_records(bytes(content))
