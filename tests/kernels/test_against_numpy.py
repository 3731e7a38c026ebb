"""Reads the whole operands back from the device, and multiplies them here."""

from itertools import product

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gemm_tuner.problem.device import ARM_DOT, ARM_DOT_ACCUMULATE, FP16, KHR_DOT
from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy, Variant
from gemm_tuner.problem.measurement import Build, Request, Status, Timing
from gemm_tuner.problem.quantisation import requantise
from gemm_tuner.problem.rules import allowed_values, invalid_reason
from tests.runtimes import in_driver, runner_on

PAIRS = list(product(Strategy, DataType))
WITHOUT_F16 = [pair for pair in PAIRS if pair[1] is not DataType.F16]
# M = 1, M < m0, batches, sizes that no block divides, and more than one period of the pattern.
SHAPES = [Shape(1, 19, 7), Shape(3, 5, 37, 2), Shape(43, 47, 23, 6), Shape(16, 48, 48)]
SMALL_SHAPES = [Shape(1, 5, 7), Shape(11, 19, 19, 2)]


@st.composite
def cases(draw, strategy, data_type, images):
    """A config, a variant and a kind of build."""
    values = allowed_values(strategy, data_type) | {"v0": (1, 2, 3), "h0": (0, 1, 2, 5)}
    values["export_image"] = (images,)
    fields = [st.sampled_from(values[name]) for name in allowed_values(strategy, data_type)]
    configs = st.builds(Config.from_fields, st.just(strategy), *fields)
    quick = configs.filter(lambda each: each.m0 * each.n0 * each.k0 <= 256)  # to compile
    config = draw(quick.filter(lambda each: not invalid_reason(each, data_type)))
    flags = ["bias", "activation", "shared_rhs"] + ["signed", "row_sums"] * (not data_type.is_float)
    variant = Variant(**{name: draw(st.booleans()) for name in flags})
    return config, variant, draw(st.sampled_from([Build.GENERIC] * 3 + [Build.EXACT]))


def expected_output(experiment, lhs, rhs, bias, stage, floors_multiply):
    a, b = lhs.astype(np.int64), rhs.astype(np.int64)
    if experiment.data_type.is_float:
        result = a @ b + (bias if experiment.variant.bias else 0)
        return np.maximum(result, 0) if experiment.variant.activation else result
    if experiment.config.strategy is Strategy.RESHAPED:
        return a @ b
    x = (a + stage.lhs_offset) @ (b + stage.rhs_offset) + bias[0]
    if not experiment.variant.per_channel:
        return requantise(x, stage, floors_multiply)
    stages = [stage._replace(multiplier=int(q), shift=int(s)) for q, s in bias[1:].T]
    assert len(set(stages)) > 1
    return np.array(
        [requantise(*pair, floors_multiply) for pair in zip(x.T, stages, strict=True)]
    ).T


def check(runner, request, wipes=True):
    observation, *inputs, dst, stage = in_driver(runner, "tests.kernels.probe:run", request, wipes)
    assert observation.status is Status.OK, observation.reason
    floors = runner.context.chosen.floors_multiply
    np.testing.assert_array_equal(dst, expected_output(request.experiment, *inputs, stage, floors))
    return observation


def check_property(runner, strategy, data_type, count, images=0, shapes=SHAPES, wipes=True):
    quiet = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}

    @settings(max_examples=count, derandomize=True, phases=["generate"], **quiet)
    @given(cases(strategy, data_type, images))
    def matches(case):
        config, variant, build = case
        for shape in shapes[-2:-1] if build is Build.EXACT else shapes:
            experiment = Experiment(shape, config, data_type, variant)
            pinned = None if wipes else ()
            timing = Timing(iterations=2 if wipes else 1)
            check(runner, Request(experiment, timing=timing, build=build, pinned=pinned), wipes)

    matches()


@pytest.fixture(scope="module")
def default(agent):
    with runner_on(agent=agent, acl_version="v23.11") as runner:  # and so the older rounding
        yield runner


@pytest.fixture(scope="module")
def intel(agent):
    with runner_on("intel", agent) as runner:
        assert {FP16, KHR_DOT} <= set(runner.setup.device.extensions)
        yield runner


@pytest.mark.parametrize(("strategy", "data_type"), WITHOUT_F16)
def test_kernels_match_numpy(default, strategy, data_type):
    check_property(default, strategy, data_type, count=4)


@pytest.mark.parametrize(("strategy", "data_type"), PAIRS)
def test_kernels_match_numpy_with_f16_and_dot_products(intel, strategy, data_type):
    check_property(intel, strategy, data_type, count=6)


@pytest.mark.parametrize("data_type", [DataType.F32, DataType.F16])
@pytest.mark.parametrize("strategy", [Strategy.RESHAPED_RHS_ONLY, Strategy.RESHAPED])
def test_kernels_match_numpy_through_an_image(intel, strategy, data_type):
    check_property(intel, strategy, data_type, count=5, images=1)


def test_no_kernel_reads_or_writes_out_of_bounds(capfd):
    with runner_on("oclgrind") as oclgrind:
        assert "Oclgrind" in oclgrind.setup.device.name
        for strategy, data_type in WITHOUT_F16:
            check_property(oclgrind, strategy, data_type, 4, shapes=SMALL_SHAPES, wipes=False)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("data_type", [DataType.F32, DataType.QASYMM8])
def test_pointwise_convolution_takes_its_lines_as_batches(default, data_type):
    variant = Variant(bias=True, shared_rhs=True, out_width=7, pointwise=True)
    native = Config(Strategy.NATIVE, 4, 4, 4)
    observation = check(
        default, Request(Experiment(Shape(35, 9, 6, 2), native, data_type, variant))
    )
    assert [each.gws for each in observation.launches if each.role == "gemm"] == [(4, 2, 10)]


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("runtime", ["default", "intel"])
def test_each_channel_is_requantised_by_its_own_scale(request, agent, runtime, signed):
    variant = Variant(signed=signed, row_sums=not signed, shared_rhs=True, per_channel=True)
    rhs_only = Config.from_fields(Strategy.RESHAPED_RHS_ONLY, 2, 3 if signed else 1, 4, 2, 1, 1, 0)
    for config, shape in product((rhs_only, Config(Strategy.NATIVE, 2, 4, 4)), SHAPES):
        experiment = Experiment(shape, config, DataType.QASYMM8, variant)
        check(request.getfixturevalue(runtime), Request(experiment))


def test_dot_product_is_used_where_there_is_one(intel):
    config = Config.from_fields(Strategy.RESHAPED_RHS_ONLY, 2, 4, 16, 2, 1, 1, 0)
    observation = check(intel, Request(Experiment(Shape(5, 9, 70), config, DataType.QASYMM8)))
    assert [each.resources.dot_product for each in observation.launches] == [True, True]


# No device here has Arm's extensions, so their functions are written out from the specification.
ARM_FUNCTIONS = """
uint arm_dot(uchar4 a, uchar4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
uint arm_dot_acc(uchar4 a, uchar4 b, uint sum) { return sum + arm_dot(a, b); }
#define INLINE"""


@pytest.mark.parametrize(
    "device",
    [
        {"extensions": (ARM_DOT,)},
        {"extensions": (ARM_DOT, ARM_DOT_ACCUMULATE)},
        {"name": "Mali-T860"},
    ],
)
def test_paths_for_mali_give_the_same_results(device):
    native = Config(Strategy.NATIVE, 2, 3, 3)
    rhs_only = Config.from_fields(Strategy.RESHAPED_RHS_ONLY, 2, 2, 8, 2, 1, 1, 0)
    kinds = [(native, DataType.QASYMM8), (rhs_only, DataType.QASYMM8), (rhs_only, DataType.F32)]
    requests = [Request(Experiment(Shape(5, 9, 70), *kind)) for kind in kinds]
    edits = {"prelude.cl": [("#define INLINE", ARM_FUNCTIONS)]}
    with runner_on() as runner:
        _, after = in_driver(runner, "tests.kernels.probe:run_edited", requests, edits, device)
    assert [(each.status, each.reason) for each in after] == [(Status.OK, "")] * 3
    assert after[0].launches[1].resources.dot_product == ("extensions" in device)
