import io
import json

import pandas as pd
import pytest
from msgspec.structs import replace

from gemm_tuner.journal.file import JOURNAL_NAME, JournalWriter
from gemm_tuner.journal.records import Profiled
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import DataType, Layer, Shape
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Request, Resources
from gemm_tuner.report.stats import stats
from gemm_tuner.results.listing import results
from tests.report.journals import ACL_RESULTS, CUT_FILE, cut_short, write_journal
from tests.report.tables import LARGE, MEDIUM, NATIVE, SMALL, TIMES, write_table
from tests.sweep.simulated import DEVICE, SimulatedRunner

LAYER = Layer(Shape(64, 64, 32))


def taking(time_us, **options):
    return SimulatedRunner(time_us=lambda _: time_us, **options)


class Revealing(SimulatedRunner):
    """A driver that tells of its kernels, and uses dot products only in the GEMM."""

    def answer(self, request):
        observation = super().answer(request)
        launches = (
            replace(each, resources=Resources(64, 0, 40, 0.5, dot_product=each.role is Role.GEMM))
            for each in observation.launches
        )
        return replace(observation, launches=tuple(launches))


def test_merging_sources_adds_their_occurrences(tmp_path):
    three = write_journal(tmp_path / "a", [LAYER], [LARGE], taking(10), samples=3)
    five = write_journal(tmp_path / "b", [LAYER], [LARGE], taking(18), samples=5)
    (row,) = stats([three, five]).itertuples()
    assert (row.occurrences, row.min_us, row.max_us) == (8, 10, 18)
    assert (row.mean_us, row.total_us) == (15, 120)
    assert (row.global_size, row.local_size, row.config) == ("16x16x1", "2x2x1", str(LARGE))


def test_devices_are_never_merged(tmp_path):
    other = taking(10, device=replace(DEVICE, driver="newer"))
    folders = [
        write_journal(tmp_path / name, [LAYER], [LARGE], runner)
        for name, runner in (("a", taking(10)), ("b", other))
    ]
    assert stats(folders)["occurrences"].tolist() == [4, 4]
    assert stats(folders, by="op")["occurrences"].tolist() == [4, 4]


def test_the_top_rows_have_the_most_time_and_ties_keep_one_order(tmp_path):
    def runner():
        return SimulatedRunner(time_us=lambda experiment: 30 if experiment.config == LARGE else 10)

    a = write_journal(tmp_path / "a", [LAYER], [MEDIUM], runner())
    b = write_journal(tmp_path / "b", [LAYER], [SMALL, LARGE], runner())
    for sources in ([a, b], [b, a]):
        assert stats(sources, top=2)["config"].tolist() == [str(LARGE), str(SMALL)]


def test_a_thousand_rows_are_kept_by_default(tmp_path):
    table = write_table(tmp_path / "t.csv", {m: {SMALL: m} for m in range(1, 1003)})
    assert stats(table)["total_us"].tolist() == list(range(1002, 2, -1))
    assert len(stats(table, top=None)) == 1002


def test_operations_show_the_time_that_could_use_dot_products_and_the_time_that_did(tmp_path):
    runner = Revealing(time_us=lambda _: 100)
    layers = [LAYER, replace(LAYER, data_type=DataType.QASYMM8)]
    folder = write_journal(tmp_path, layers, [NATIVE], runner, samples=1)
    journal = JournalWriter(folder / JOURNAL_NAME)
    lowered = runner.answer(Request(LAYER.run_with(NATIVE)))
    journal.append(Profiled(0.0, runner.setup, "conv2d", "3x3", "native_4x4x4", lowered))
    journal.close()
    frame = stats(folder, by="op").set_index("operation")
    times = frame[["total_us", "dot_eligible_us", "dot_used_us"]]
    # The simulated 8-bit experiment spends 10% on row sums, 80% in the GEMM and 10% after it.
    assert times.T.to_dict("list") == {"conv2d": [400, 0, 0], "gemm": [200, 90, 80]}
    first = stats(folder).iloc[0]
    assert first[["private_bytes", "local_bytes", "registers"]].tolist() == [64, 0, 40]
    assert first[["occupancy", "problem", "config"]].tolist() == [0.5, "3x3", "native_4x4x4"]


def test_acls_result_files_are_read_sample_by_sample():
    tests = (json.loads(path.read_text())["tests"] for path in ACL_RESULTS.iterdir())
    kernels = (k for each in tests for test in each.values() for k in test["measurements"].values())
    samples_ms = [sample for kernel in kernels for sample in kernel["raw"]]
    frame = stats(ACL_RESULTS)
    assert frame["occurrences"].sum() == len(samples_ms)
    assert frame["total_us"].sum() == pytest.approx(1000 * sum(samples_ms))
    assert "gemm_mm_native" in set(frame["name"])
    assert stats(ACL_RESULTS, by="op")["dot_used_us"].isna().all()


def test_result_files_of_two_drivers_are_never_merged():
    drivers = stats(ACL_RESULTS.parent, by="op")["driver"]
    assert [("CUDA" in driver, "PoCL" in driver) for driver in drivers] == [(1, 0), (0, 1)]


def test_a_table_of_two_drivers_has_rows_for_each(tmp_path):
    results(ACL_RESULTS.parent).to_csv(tmp_path / "both.csv", index=False)
    assert stats(tmp_path / "both.csv", by="op")["driver"].nunique() == 2


def test_a_result_file_that_was_left_out_is_named(tmp_path, caplog):
    stats(cut_short(tmp_path))
    assert caplog.text.count(f"{CUT_FILE}: left out") == 1


def test_a_source_where_nothing_ran_is_refused(tmp_path):
    with pytest.raises(InputError, match="at least one timed launch"):
        stats(write_table(tmp_path / "t.csv", {8: {SMALL: "crashed"}}))


def test_the_command_leaves_what_is_unknown_blank(tmp_path, run_cli):
    done = run_cli("stats", write_table(tmp_path / "t.csv", TIMES), "--top", "2")
    frame = pd.read_csv(io.StringIO(done.stdout), dtype=str, keep_default_na=False)
    assert frame["total_us"].astype(float).tolist() == [500, 400]
    assert set(frame[["local_size", "registers", "occupancy"]].to_numpy().flat) == {""}
