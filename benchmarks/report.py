"""How long the report takes to write and to open, and `compare` and `stats` to run.

The journals are those of a simulated device that takes the table's times, with 1% of noise.
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import typer

from benchmarks.orchestration import timed
from gemm_tuner.problem.experiment import Layer, Strategy
from gemm_tuner.results.sources import load_one
from gemm_tuner.results.table import experiments_of
from tests.report.browsers import BROWSERS
from tests.report.journals import write_journal
from tests.sweep.simulated import SimulatedRunner

# Each reports the milliseconds up to the frame after the next, when all has been painted.
PAINTED = "requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now() - t)));"
OPEN = "const [done] = arguments, t = 0;" + PAINTED
SORT = (
    "const [done] = arguments, t = performance.now();"
    "document.querySelector('.shapes th').click();" + PAINTED
)


def prepare(table: Path, folder: Path, copies: int) -> int:
    frame = load_one(table).frame
    experiments = experiments_of(frame)
    pairs = ((each.shape[:3], each.config) for each in experiments)
    times = dict(zip(pairs, frame["time_us"], strict=True))
    shapes = dict.fromkeys(each.shape for each in experiments)
    configs = list(dict.fromkeys(each.config for each in experiments))
    # The table seldom holds ACL's own choice, without which the page would have less to draw.
    default = next(each for each in configs if each.strategy is Strategy.RESHAPED_RHS_ONLY)
    layers = [
        Layer(shape._replace(b=shape.b + 100 * copy), name=f"layer{at}", default_config=default)
        for copy in range(copies)
        for at, shape in enumerate(shapes)
    ]
    runner = SimulatedRunner(
        noise=0.01, time_us=lambda x: times.get((x.shape[:3], x.config), 100) * x.shape.b
    )
    write_journal(folder, layers, configs, runner)
    return len(layers) * len(configs)


def main(table: Path, times: int = 10, browser_name: str = "chromium") -> None:
    print(f"{'Command':<52}{'rows':>9}{'wall s':>8}{'CPU s':>8}{'a second':>10}{'MiB':>7}")
    with tempfile.TemporaryDirectory() as scratch:
        for copies in (1, times):
            folder = Path(scratch, str(copies))
            # In a process of its own: a command's peak memory starts from that of its parent.
            with ProcessPoolExecutor(1, get_context("spawn")) as helper:
                rows = helper.submit(prepare, table, folder, copies).result()
            page = folder / "report.html"
            timed("report", rows, "report", folder, "-o", page)
            timed("compare", rows, "compare", folder, folder)
            timed("stats", rows, "stats", folder)
            with BROWSERS[browser_name]() as browser:
                browser.get("data:text/html,<p>A browser's first page also pays for its start")
                browser.get(page.as_uri())
                open_ms, sort_ms = map(browser.execute_async_script, (OPEN, SORT))
            size = f"{page.stat().st_size / 1e6:.1f} MB"
            print(f"The page, {size}, opens in {open_ms:.0f} ms and sorts in {sort_ms:.0f} ms")


if __name__ == "__main__":
    typer.run(main)
