from hypothesis import given
from hypothesis import strategies as st

from jobmeter.base import units


@given(st.integers(0, 10**8))
def test_a_wall_time_is_its_seconds(seconds):
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    assert units.clock_seconds(text) == seconds
