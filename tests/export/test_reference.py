from pathlib import Path

from scripts import series_reference


def test_the_series_reference_is_current():
    written = (Path(__file__).parents[2] / "docs/series.md").read_text()
    assert written == series_reference.page(), "run `make docs`"
