"""Times the user's program with and without our files."""

import logging
from collections.abc import Sequence
from itertools import count
from math import log as logarithm
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.launches.times import Inference, follows_config
from gemm_tuner.acl.mlgo.parse import read_mlgo
from gemm_tuner.acl.tuner_csv.table import TunerTable, read_tuner_table
from gemm_tuner.inputs.models.dims import Dims
from gemm_tuner.journal.program_runs import Pair, RunTimes, Uptake
from gemm_tuner.problem.measurement import TunerMode
from gemm_tuner.program.limits import DEFAULT_TIMEOUT_S
from gemm_tuner.program.runs import NO_ANSWERS, Files, Program
from gemm_tuner.program.uptake import judge_uptake
from gemm_tuner.results.verification import Verification

log = logging.getLogger(__name__)

FEWEST_PAIRS, MOST_PAIRS = 3, 12  # twice the most while the program seems just slower
LIMIT_S = 300.0  # no further pair begins after this long
PRECISION = 0.02  # an interval this close to the gain ends the timing
CLEAR_PAIRS = 6  # from here on, so does one that is clear of 1 by its own width
# ACL's tuner picks from single launches, so its luck changes the time by a few percent. Where it
# is this quick, the pairs take turns with the rows of several runs of it.
QUICK_TUNING_S, TUNINGS = 20.0, 3


class VerifiedFiles(NamedTuple):
    verification: Verification
    table: TunerTable  # a row for every kernel that the program launches with the file, no other


def verify(
    folder: str | PathLike[str],
    app: str | Sequence[str],
    *,
    via: str | None = None,
    metric: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    dims: Dims | None = None,
    acl_version: str | None = None,
) -> Verification:
    """Runs a program with and without the folder's files, in turn, until the difference is clear.

    `app` is ExecuteNetwork, one of ACL's `benchmark_graph_*`, or any command with `{mlgo}` and
    `{tuner}` for the paths. The last kind is timed by the wall clock, or by the number that the
    regular expression `metric` finds in its output. The program gets copies of the files.
    """
    files = read_files(Path(folder))
    with Program(app, via, metric, timeout_s) as program:
        baseline = tune_baseline(program)
        return verify_files(program, files, baseline, dims, acl_version).verification


def read_files(folder: Path) -> Files:
    """Also takes a .mlgo file of any name, with the tuner CSV beside it."""
    mlgo_path = folder if folder.is_file() else folder / MLGO_FILE
    tuner_path = mlgo_path.with_name(TUNER_FILE)
    read_mlgo(mlgo_path)  # ACL would pass over a bad file in silence
    table = read_tuner_table(tuner_path) if tuner_path.exists() else TunerTable()
    if table.rows and tuner_path.read_bytes().splitlines() != str(table).encode().splitlines():
        log.warning(
            "%s has lines that ACL may not read, so the program gets a cleaned copy", tuner_path
        )
    return Files(mlgo_path.read_bytes(), table)


def tune_baseline(program: Program) -> TunerTable:
    log.info("Running the program on %s with ACL's own choices and its tuner", program.board)
    return program.tune(Files(NO_ANSWERS, TunerTable()))


def verify_files(
    program: Program,
    files: Files,
    baseline: TunerTable,
    dims: Dims | None = None,
    acl_version: str | None = None,
) -> VerifiedFiles:
    log.info("Timing the program with and without the files")
    # ACL keeps rows that no kernel asks for, so only without ours does it show what it launches.
    others = baseline.only(key for key in baseline.rows if not follows_config(key))
    launched = program.tune(Files(files.mlgo, others), TunerMode.RAPID) if baseline.rows else others
    table = _completed(files.table, baseline, launched)
    if table.rows.keys() < launched.rows.keys():
        table.include(program.tune(Files(files.mlgo, table)))
    program.warm_up(Files(files.mlgo, table))
    own = table.only(
        key for key in table.rows if key in files.table.rows or key not in baseline.rows
    )

    baselines, pairs, started_s = [baseline], [], program.spent_s
    for number in count():
        if baseline.rows and 0 < number < TUNINGS and program.tuning_s < QUICK_TUNING_S:
            baselines.append(program.tune(Files(NO_ANSWERS, TunerTable())))
        rows = baselines[number % len(baselines)]
        sides = Files(NO_ANSWERS, rows), Files(files.mlgo, _completed(own, rows, launched))
        order = (1, 0) if number % 2 else (0, 1)  # so that a drift in speed favours neither
        timed = {side: program.time(sides[side]) for side in order}
        pairs.append(Pair(_run_times(timed[0]), _run_times(timed[1])))
        if not number:
            uptake = judge_uptake(files.mlgo, launched, timed[1], dims, acl_version)
        metric = program.command.metric and program.command.metric.pattern
        result = Verification(str(program.command), program.board, metric, tuple(pairs), *uptake)
        if _is_enough(result, program.spent_s - started_s):
            break
    return VerifiedFiles(result, table)


def _completed(own: TunerTable, baseline: TunerTable, launched: TunerTable) -> TunerTable:
    """As after the load lines' first run, which tunes the kernels that have no row."""
    table = own.only(own.rows)
    table.include(baseline)
    return table.only(launched.rows) if launched.rows else table


def _run_times(inference: Inference) -> RunTimes:
    assert inference.time_us
    return RunTimes(inference.time_us, inference.breakdown() if inference.kernels else None)


def _is_enough(result: Verification, spent_s: float) -> bool:
    pairs = len(result.pairs)
    if pairs < FEWEST_PAIRS:
        return False
    if pairs >= 2 * MOST_PAIRS or spent_s > LIMIT_S or result.uptake is Uptake.IGNORED:
        return True
    speedups = [each for each in (result.whole, result.kernels) if each]
    # To stop at the first interval that lies below 1 would often blame noise on the files.
    if any(each.high < 1 < each.high**2 / each.low for each in speedups):
        return False
    if pairs >= MOST_PAIRS:
        return True
    main = speedups[-1]
    width = logarithm(main.high / main.low)
    is_clear = max(logarithm(main.low), -logarithm(main.high)) > width
    return width < 2 * PRECISION or (is_clear and pairs >= CLEAR_PAIRS)
