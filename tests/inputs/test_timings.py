import csv
import io
import math

import numpy as np
import pandas as pd
import pytest

from gemm_tuner.files.csv_output import write_csv
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Layer, Shape
from gemm_tuner.results.table import COLUMNS
from gemm_tuner.results.timings import read_timings

HEADER = (
    "network,m,n,k,b,strategy,m0,n0,k0,v0,h0,interleave_lhs,interleave_rhs,transpose_rhs,"
    "reshape_lhs_us,gemm_us\n"
)
NATIVE = "net,64,32,16,1,native,1,2,4,0,0,0,0,0,0.0,"
TABLE = HEADER + NATIVE + "41.5\nnet,64,32,16,1,reshaped,4,4,4,2,8,1,1,0,0.1,20.2\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "timings.csv").write_text(text)
        return read_timings(path)

    return read


def printed(frame):
    write_csv(frame, text := io.StringIO())
    return text.getvalue()


def test_table_is_f32_from_an_unknown_device_and_its_kernels_are_summed(read):
    (results,) = read(TABLE)
    assert list(results.frame) == COLUMNS
    assert results.frame["time_us"].tolist() == [41.5, 20.3]
    assert results.frame[["data_type", "status"]].to_numpy().tolist() == [["f32", "ok"]] * 2
    assert results.layers == (Layer(Shape(64, 32, 16), network="net"),)
    assert (results.setup.runner, results.setup.device.name) == ("table", "unknown device")


def test_semicolons_and_decimal_commas_give_the_same_table(read):
    european = "Messung\n" + TABLE.replace(",", ";").replace(".", ",").upper().replace(
        "NET;", "net;"
    )
    pd.testing.assert_frame_equal(read(european)[0].frame, read(TABLE)[0].frame)


@pytest.mark.parametrize("time", ["0", "-3", "nan", "inf", ""])
def test_time_that_is_not_positive_is_a_failure(read, time):
    (row,) = read(HEADER + NATIVE + time)[0].frame.itertuples()
    assert row.status == "run_failed"
    assert math.isnan(row.time_us)


@pytest.mark.parametrize("time", ["nan", ""])
def test_reshaped_row_without_its_reshape_time_is_a_failure(read, time):
    frame = read(TABLE.replace(",0.1,", f",{time},").replace(",0.0,", f",{time},"))[0].frame
    assert frame["status"].tolist() == ["ok", "run_failed"]


def test_only_fields_that_the_strategy_lacks_may_be_blank(read):
    blank = TABLE.replace("0,0,0,0,0,", ",,,,,")
    pd.testing.assert_frame_equal(read(blank)[0].frame, read(TABLE)[0].frame)
    with pytest.raises(InputError, match="line 3, h0: expected a value"):
        read(TABLE.replace("4,2,8,", "4,2,,"))


def test_repeated_experiment_keeps_its_median(read):
    (results,) = read(HEADER + "\n".join(NATIVE + time for time in ("9", "0", "1", "5")))
    assert results.frame["time_us"].tolist() == [5]
    assert "3 rows repeat" in results.notes[0]


def test_printed_results_read_back_the_same_and_devices_stay_apart(read):
    frame = read(TABLE)[0].frame
    frame.loc[0, ["status", "reason"]] = ["build_failed", '=log, "quoted"\n#error; more']
    frame.loc[0, [name for name in frame if name.endswith("_us")]] = math.nan
    frame.loc[1, ["variant", "gemm_lws", "checked", "count"]] = ["bias", "8x2x1", True, 3]
    names = ["Mali-G610 r0p0", "Mali-G52"]
    tables = read(printed(pd.concat([frame.assign(device=name) for name in names])))
    assert [table.setup.device.name for table in tables] == names
    for table in tables:
        pd.testing.assert_frame_equal(table.frame, frame)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE + NATIVE + "4l.5", "line 4, gemm_us: expected a number"),
        (TABLE + NATIVE + '"1,234"', "line 4, gemm_us: .*thousands"),
        (TABLE.replace("reshaped,", "tiled,"), "line 3, strategy"),
        (TABLE.replace("gemm_us", "seconds"), "expected a column gemm_us"),
        (TABLE.replace("v0", "other"), "expected a column v0"),
        (TABLE + NATIVE.replace("0,", "", 1) + "5", "line 4: expected 16 fields"),
        ("64,32,16,1", "expected a column m"),
    ],
)
def test_bad_table_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers():
    names = ["=1+1", "+x", "-x", "@x", " \t=x", "a;=x", "plain"]
    rows = list(csv.reader(io.StringIO(text := printed(pd.DataFrame({"=n": names, "x": -1.5})))))
    expected = ["'=n", "'=1+1", "'+x", "'-x", "'@x", "' \t=x", "a;=x", "plain"]
    assert [name for name, _ in rows] == expected
    assert rows[1][1] == "-1.5"
    assert '"a;=x"' in text


def test_every_kind_of_column_is_written_exactly():
    frame = pd.DataFrame(
        {
            "real": [0.1 + 0.2, math.nan],
            "endless": [-math.inf, 2.0],
            "single": np.array([0.1, math.nan], np.float32),
            "whole": pd.array([-(2**60), None], "Int64"),
            "flag": [True, False],
            "mixed": [None, -3],
            "text": pd.Categorical(["a", None]),
        }
    ).astype({"mixed": object})
    assert printed(frame).splitlines()[1:] == [
        f"0.30000000000000004,-inf,0.1,{-(2**60)},true,,a",
        ",2.0,,,false,-3.0,",
    ]
    assert printed(frame[:0]) == ",".join(frame) + "\n"
