"""Fits text to a terminal's screen."""

import textwrap
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple
from unicodedata import east_asian_width

WIDTH, HEIGHT = 100, 24
_KEPT = {"\N{NO-BREAK SPACE}", *map(chr, range(0xDC80, 0xDD00))}  # and the bytes of odd file names


class Passage(NamedTuple):
    text: str
    rank: int = 0  # where there is no room, the highest goes first, and 0 never


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def width_of(text: str) -> int:
    return sum(1 + (east_asian_width(char) in "WF") for char in text)


def clipped(text: str, width: int, keeps_end: bool = False) -> str:
    """On one line. Paths and layers' names differ at their ends."""
    text = "".join(x if x.isprintable() or x in _KEPT else " " for x in text)
    if width_of(text) <= width:
        return text
    kept = sum(x < width for x in accumulate(map(width_of, text[:: -1 if keeps_end else 1])))
    return f"…{text[len(text) - kept :]}" if keeps_end else f"{text[:kept]}…"


def wrapped(text: str, most_lines: int = 3) -> str:
    text = clipped(text, most_lines * WIDTH)
    width = max(WIDTH - (width_of(text) - len(text)), WIDTH // 2)
    return textwrap.fill(
        text, width, subsequent_indent="  ", break_on_hyphens=False, max_lines=most_lines
    )


def fitted(passages: Iterable[Passage], height: int = HEIGHT) -> str:
    """Of passages with one rank, the later go first."""
    kept = dict(enumerate(passages))
    excess = sum(each.text.count("\n") + 1 for each in kept.values()) - height
    for _, number in sorted(((x.rank, n) for n, x in kept.items() if x.rank), reverse=True):
        if excess > 0:
            excess -= kept.pop(number).text.count("\n") + 1
    text = "\n".join(each.text for each in kept.values())
    return text.replace("\N{NO-BREAK SPACE}", " ")
