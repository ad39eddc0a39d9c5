"""A table as aligned plain text."""

from collections.abc import Sequence

from tabulate import tabulate

from jobmeter.views.formatting import printable


def text_table(table: Sequence[Sequence[str]], numeric: bool = False) -> str:
    """Lays out rows of text, the first of which is the heading.

    Columns are flush left. In a `numeric` table, all but the first are flush right.
    """
    cells = [[printable(cell) for cell in row] for row in table]
    sides = ["left"] + ["right" if numeric else "left"] * (len(cells[0]) - 1)
    # tabulate widens the columns of a declared heading, which a wide listing has no room for.
    heading = "firstrow" if numeric else ()
    return tabulate(cells, heading, "plain", disable_numparse=True, colalign=sides)
