"""Each broken kernel runs right after the correct one, on the same buffers."""

import pytest

from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.measurement import Request, Status
from tests.runtimes import in_driver, runner_on

NATIVE = Config(Strategy.NATIVE, 2, 4, 4)
RHS_ONLY = Config.from_fields(Strategy.RESHAPED_RHS_ONLY, 2, 4, 4, 2, 1, 1, 0)
RESHAPED = Config.from_fields(Strategy.RESHAPED, 2, 4, 4, 2, 2, 1, 1, 1, 0)
SHAPES = [Shape(1, 1, 25088), Shape(6, 10, 25088), Shape(9, 13, 70, 2)]


@pytest.fixture(scope="module")
def intel():
    with runner_on("intel") as runner:
        yield runner


def reasons(runner, file, old, new, config, data_type, shapes=SHAPES):
    requests = [Request(Experiment(shape, config, data_type)) for shape in shapes]
    found = []
    for request in requests:
        edits = {file: [(old, new)]}
        (good,), (bad,) = in_driver(runner, "tests.kernels.probe:run_edited", [request], edits, {})
        assert good.status is Status.OK
        assert (bad.status, bad.launches) == (Status.WRONG_RESULT, ()), bad.reason
        found.append(bad.reason)
    return found


@pytest.mark.parametrize("data_type", DataType)
def test_a_skipped_block_of_k_is_caught(intel, data_type):
    old = "        ADD_BLOCK(tile, a);\n        lhs_offset"
    new = "        if (done != K / K0 / 2 * K0) ADD_BLOCK(tile, a);\n        lhs_offset"
    found = reasons(intel, "reshaped_rhs_only.cl", old, new, RHS_ONLY, data_type)
    assert all("outputs are wrong" in reason for reason in found)


@pytest.mark.parametrize("data_type", DataType)
@pytest.mark.parametrize("config", [NATIVE, RHS_ONLY, RESHAPED], ids=lambda each: each.strategy)
def test_half_an_output_is_caught(intel, config, data_type):
    new = "    if (x % 2 == 0) FINISH("
    found = reasons(
        intel, f"{config.strategy}.cl", "    FINISH(", new, config, data_type, SHAPES[1:]
    )
    assert all("row 0, column 4" in reason for reason in found)


@pytest.mark.parametrize(
    ("file", "config"), [("reshape_lhs.cl", RESHAPED), ("row_sums.cl", RHS_ONLY)]
)
def test_a_helper_kernel_that_does_nothing_is_caught(intel, file, config):
    old = "batch = get_global_id("
    assert reasons(
        intel, file, old, "batch = 0 * get_global_id(", config, DataType.QASYMM8, SHAPES[2:]
    )


def test_a_write_past_the_output_is_caught(intel):
    new = "    dst[dst_start + dst_batch_stride] = 0;\n    FINISH("
    (reason,) = reasons(intel, "native.cl", "    FINISH(", new, NATIVE, DataType.F32, SHAPES[1:2])
    assert reason == "1 bytes outside the output were overwritten"


def test_a_check_that_does_not_run_passes_nothing(intel):
    old, new = "    if (IS_INSIDE) {", "    if (ticket) return;\n    if (IS_INSIDE) {"
    (reason,) = reasons(intel, "check.cl", old, new, NATIVE, DataType.F32, SHAPES[2:])
    assert reason == "the device did not run the check"
