"""How much faster a fleet of simulated boards sweeps than one does.

The cluster, the command and the runner are real. ACL's programs are stand-ins that sleep.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import typer

from gemm_tuner.results.sources import load_one
from tests.boards.cluster import Cluster
from tests.boards.rig import Programs

CONFIGS = [f"{m0},{n0},4,1,1,1,0" for m0 in (1, 2, 4, 8) for n0 in (2, 4, 8, 16)]


def sweep_seconds(root: Path, programs: Programs, workers: int, experiments: int) -> float:
    output, home = root / f"swept-by-{workers}", root / f"cluster-of-{workers}"
    home.mkdir()
    with closing(Cluster(home)) as cluster:
        cluster.add(*["Mali-G610 r0p0"] * workers)
        command = [
            *(sys.executable, "-m", "gemm_tuner", "sweep", "-s", "reshaped_rhs_only"),
            *("-g", root / "shapes.csv", "-c", root / "configs.csv", "-o", output),
            *("-e", programs.folder, "--scheduler", cluster.address),
        ]
        started = time.monotonic()
        subprocess.run(command, check=True, env={**os.environ, "TMPDIR": str(root)})
        seconds = time.monotonic() - started
    if (measured := (load_one([output]).frame["status"] == "ok").sum()) != experiments:
        sys.exit(f"{workers} workers measured {measured} of {experiments} experiments")
    return seconds


def main(workers: int = 16, shapes: int = 128, experiment_seconds: float = 0.67) -> None:
    """0.67 s is what an experiment took with Arm's script on an H100."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        rows = (f"{32 + 8 * i},{64 << i % 3},{128 + 16 * (i % 5)},1" for i in range(shapes))
        (root / "shapes.csv").write_text("\n".join(rows))
        (root / "configs.csv").write_text("\n".join(CONFIGS))
        programs = Programs(root)
        programs.set(delay=str(experiment_seconds))
        experiments = shapes * len(CONFIGS)
        many, one = (sweep_seconds(root, programs, count, experiments) for count in (workers, 1))
    print(f"{experiments} experiments of {experiment_seconds} s each")
    print(f"1 worker: {one:.1f} s; {workers} workers: {many:.1f} s; {one / many:.1f}× faster")


if __name__ == "__main__":
    typer.run(main)
