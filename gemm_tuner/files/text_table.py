"""Aligned columns for a terminal."""

from collections.abc import Collection, Sequence
from textwrap import indent


def text_table(
    rows: Sequence[Sequence[object]], right: Collection[int] = (), margin: int = 0
) -> str:
    """`right` has the numbers of the columns that align to the right."""
    from tabulate import tabulate  # slow to import, and --help needs none

    sides = ["right" if column in right else "left" for column in range(len(rows[0]))]
    return indent(tabulate(rows, (), "plain", disable_numparse=True, colalign=sides), " " * margin)
