"""Numbers and names as the page and the terminal show them."""

from collections.abc import Sequence


def duration(time_us: float) -> str:
    for unit, size_us in (("h", 3.6e9), ("min", 6e7), ("s", 1e6), ("ms", 1e3)):
        if time_us >= size_us:
            return f"{time_us / size_us:.4g}\N{NO-BREAK SPACE}{unit}"
    return f"{time_us:.4g}\N{NO-BREAK SPACE}µs"


def speedup_text(speedup: float) -> str:
    """Of one layer, whose noise does not carry a third digit once the gain is large."""
    return f"{speedup:.{1 if speedup >= 2 else 2}f}×"


def shape_name(sizes: Sequence[int]) -> str:
    return "×".join(map(str, sizes))
