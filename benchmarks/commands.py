"""Every command that needs no device, through the CLI and the API, on three sizes of input.

The sizes are a few shapes of the table, the table, and ten times the table with altered shapes.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from statistics import median

import pandas as pd

from gemm_tuner import api

TARGET = "g610"
COMMANDS = {
    "results t.csv": lambda: api.results("t.csv"),
    "train t.csv -o m.json": lambda: api.train("t.csv"),
    "export m.json --target g610 -o x": lambda: api.export("m.json", "x", target=TARGET),
    "query x/heuristics.mlgo -g s.csv": lambda: api.query("x/heuristics.mlgo", "s.csv"),
    "shapes s.csv": lambda: api.shapes("s.csv"),
    "report t.csv -o r.html": lambda: api.report("t.csv", "r.html"),
    "compare t.csv t.csv": lambda: api.compare("t.csv", "t.csv"),
    "stats t.csv": lambda: api.stats("t.csv"),
    "sweep -g s.csv -s native --list": lambda: api.list_experiments(
        api.plan_sweep("s.csv", strategy="native")
    ),
    "tune -g s.csv --replay t.csv --budget 5% -o cli": lambda: api.tune(
        "s.csv", "api", budget="5%", choice=api.RunnerChoice(replay=Path("t.csv"))
    ),
}


def through_cli(line, status=0):
    """Wall seconds, and peak MiB by GNU time."""
    started = time.monotonic()
    command = ["time", "-f", "%M", sys.executable, "-m", "gemm_tuner", *line.split()]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert done.returncode == status, done.stderr
    return time.monotonic() - started, int(done.stderr.split()[-1]) >> 10


def through_api(call):
    started = time.monotonic()
    call()
    return time.monotonic() - started


def widened(table, columns):
    """The times grow too, or they would be refused as impossible."""
    n = table["n"] + columns
    return table.assign(n=n, gemm_us=table["gemm_us"] * n / table["n"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    table = pd.read_csv(parser.parse_args().table)
    for line, status in (("--help", 0), ("tune --help", 0), ("sweep -g x -d f64", 2)):
        print(f"{line}: {median(through_cli(line, status)[0] for _ in range(7)):.2f} s")
    tables = {
        "small": table[table["network"] == table["network"].iloc[-1]].iloc[: 3 * 192],
        "table": table,
        "×10": pd.concat(widened(table, 8192 * copy) for copy in range(10)),
    }
    rows = {line.split()[0]: {} for line in COMMANDS}
    for size, frame in tables.items():
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            frame.to_csv("t.csv", index=False)
            frame[["network", *"mnkb"]].drop_duplicates().to_csv("s.csv", index=False)
            for row, (line, call) in zip(rows.values(), COMMANDS.items(), strict=True):
                row[f"{size} CLI s"], peak_mib = through_cli(line)
                row[f"{size} API s"], row["peak MiB"] = through_api(call), peak_mib
    print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    main()
