"""CPU time to read and write a timing table, at its own size and at ten times that."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd
import typer

from gemm_tuner.files.csv_output import write_csv
from gemm_tuner.results.timings import read_timings


def cpu_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return median(times)


def write(frame: pd.DataFrame, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        write_csv(frame, file)


def main(table: Path) -> None:
    frame = read_timings(table)[0].frame
    print(f"read {len(frame):,} rows: {cpu_seconds(partial(read_timings, table)):.2f} s")
    times = ["reshape_lhs_us", "gemm_us", "time_us"]
    large = pd.concat(
        frame.assign(b=frame["b"] + 1000 * copy, **frame[times] * (1 + copy / 7))
        for copy in range(10)
    )
    size = f"{len(large):,} rows of {len(large.columns)} columns"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "large.csv"
        print(f"pandas writes {size}: {cpu_seconds(partial(large.to_csv, path)):.2f} s")
        print(f"write {size}: {cpu_seconds(partial(write, large, path)):.2f} s")
        print(f"read {size}: {cpu_seconds(partial(read_timings, path)):.2f} s")


if __name__ == "__main__":
    typer.run(main)
