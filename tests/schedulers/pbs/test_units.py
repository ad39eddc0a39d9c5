from hypothesis import given
from hypothesis import strategies as st

from jobmeter.schedulers.pbs.units import pbs_size


@given(st.integers(0, 10**6), st.sampled_from(["", *"kmgtKMG"]), st.sampled_from("bwBW"))
def test_a_pbs_size_is_binary_and_a_word_has_eight_bytes(count, prefix, unit):
    power = " kmgt".index(prefix.lower() or " ")
    expected = count * 1024**power * (8 if unit in "wW" else 1)
    assert pbs_size(f"{count}{prefix}{unit}") == expected
