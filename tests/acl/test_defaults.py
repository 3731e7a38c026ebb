"""The expected configs are the answers of ACL's own heuristics, in the release named."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from gemm_tuner.acl.defaults import default_config, default_config_of, default_strategy
from gemm_tuner.acl.defaults.tables import numbers, read_tables
from gemm_tuner.acl.targets import FIFTH_GEN, Gpu, known_targets
from gemm_tuner.acl.tuner_csv import read_tuner_layers
from gemm_tuner.acl.versions import NEWEST, OLDEST, AclVersion
from gemm_tuner.problem.device import ARM_DOT, FP16, Device
from gemm_tuner.problem.experiment import Config, DataType, Layer, Strategy, Variant
from gemm_tuner.problem.rules import clamp, invalid_reason
from tests.acl.models import G610, native, reshaped, rhs_only

F32, F16, Q8 = DataType
NATIVE, RHS_ONLY, RESHAPED = Strategy
TARGETS = (*known_targets(NEWEST), FIFTH_GEN)
SQUARE, CONVOLUTION = (196, 512, 512), (3136, 64, 576)
IMAGE, BUFFER = rhs_only(4, 4, 4, 2, 1, 0, 1), rhs_only(4, 4, 4, 16, 1, 1, 0)
NO_IMAGES = replace(G610, extensions=(FP16,))


@pytest.mark.parametrize(
    ("target", "data_type", "shape", "config"),
    [
        ("g610", F32, CONVOLUTION, IMAGE),
        ("g610", F32, (1, 1000, 2048), rhs_only(1, 4, 8, 16, 1, 0, 1)),
        ("g610", F16, SQUARE, rhs_only(5, 2, 8, 4, 1, 1, 1)),
        ("g610", F16, (196, 64, 64, 36), rhs_only(4, 4, 8, 4, 1, 0, 1)),
        ("g610", Q8, (27, 2048, 512), rhs_only(2, 4, 16, 256, 1, 1, 0)),
        ("unassigned", F16, SQUARE, rhs_only(5, 2, 8, 4, 1, 1, 1)),
        ("valhall", F16, SQUARE, rhs_only(5, 4, 4, 64, 1, 0, 1)),
        ("g78", F32, (196, 1024, 512), reshaped(8, 4, 4, 2, 2, 0, 0, 0, 1)),
        ("g715", F32, (64, 64, 64), rhs_only(2, 2, 4, 8, 1, 1, 0)),
        ("g715", F32, (65, 64, 64), None),
        ("g52", F32, SQUARE, reshaped(4, 4, 4, 2, 1, 1, 1, 1, 1)),
        ("g52lit", F32, SQUARE, reshaped(5, 4, 4, 2, 16, 0, 1, 1, 0)),
        ("g76", F32, (196, 512, 1024), reshaped(4, 4, 4, 2, 8, 1, 1, 0, 1)),
        ("g76", F16, SQUARE, rhs_only(5, 8, 2, 32, 0, 0, 0)),
        ("g71", F32, (196, 256, 512), rhs_only(4, 4, 4, 4, 1, 1, 0)),
        ("g71", F32, (196, 257, 512), reshaped(5, 4, 4, 2, 16, 0, 1, 1, 0)),
        ("g31", Q8, SQUARE, rhs_only(4, 4, 4, 128, 1, 1, 0)),
        ("t800", F16, SQUARE, reshaped(4, 8, 4, 4, 2, 1, 1, 0, 0)),
        ("t800", F32, (1, 512, 512), native(1, 1, 1)),
        ("midgard", Q8, (2, 3, 512), native(2, 3, 2)),
    ],
)
def test_each_gpu_gets_acls_own_choice(target, data_type, shape, config):
    layer = Layer(shape, data_type)
    assert default_config(layer, Gpu(target)) == config
    assert default_strategy(layer, Gpu(target)) == (config and config.strategy)


@pytest.mark.parametrize(
    ("data_type", "shape", "config"),
    [
        (F32, (32, 467, 64), rhs_only(2, 4, 8, 2, 0, 1, 1)),  # one float32 above a threshold
        (F16, (50, 500, 100), rhs_only(2, 2, 8, 32, 1, 1, 0)),  # on one
        (F16, (50, 501, 100), rhs_only(2, 2, 8, 8, 1, 1, 0)),
        (F16, (60, 400, 202), rhs_only(2, 2, 8, 4, 1, 1, 0)),  # another sample is a little nearer
    ],
)
def test_near_a_boundary_numbers_round_as_in_acl(data_type, shape, config):
    assert default_config(Layer(shape, data_type), Gpu("g610")) == config


@pytest.mark.parametrize(
    ("target", "release", "shape", "config"),
    [
        ("g610", "v23.02.1", SQUARE, rhs_only(4, 8, 4, 64, 1, 0, 0)),
        ("g77", "v23.02", (196, 512, 1024), reshaped(4, 4, 4, 2, 1, 0, 1, 0, 1)),
        ("g77", "v23.05", (196, 512, 1024), rhs_only(4, 4, 8, 64, 1, 0, 1)),
        ("g615", "v24.08", SQUARE, None),
        ("g615", "v24.12", SQUARE, rhs_only(4, 4, 8, 32, 1, 0, 1)),
        ("g720", "v24.12", SQUARE, rhs_only(5, 4, 4, 64, 1, 0, 1)),
        (FIFTH_GEN, "v25.01", SQUARE, rhs_only(4, 4, 8, 32, 1, 0, 1)),
    ],
)
def test_f16_choices_follow_the_release(target, release, shape, config):
    assert default_config(Layer(shape, F16), Gpu(target, AclVersion.parse(release))) == config


@pytest.mark.parametrize(
    ("device", "shape", "config"),
    [
        (G610, (3136, 64, 2048), IMAGE),
        (G610, (3136, 64, 2049), BUFFER),
        (G610, (*CONVOLUTION, 512), IMAGE),
        (G610, (*CONVOLUTION, 513), BUFFER),  # though the batches share their RHS
        (NO_IMAGES, CONVOLUTION, BUFFER),
        (Device("Mali-G610", extensions=(FP16,)), CONVOLUTION, BUFFER),
        (Device("Mali-G610", driver="3.0"), (3136, 64, 32768), IMAGE),
        (None, (3136, 64, 32768), IMAGE),
        (None, (3136, 64, 32769), BUFFER),
    ],
)
def test_an_image_gives_way_to_a_buffer_where_it_does_not_fit(device, shape, config):
    layer = Layer(shape, variant=Variant(shared_rhs=True))
    assert default_config(layer, Gpu("g610", device=device)) == config


def test_a_g78_keeps_an_image_that_the_device_lacks():
    config = default_config(Layer(CONVOLUTION), Gpu("g78", device=NO_IMAGES))
    assert config == rhs_only(4, 4, 4, 16, 0, 1, 1)


@pytest.mark.parametrize(
    ("device", "n0"),
    [(None, 4), (replace(G610, extensions=(ARM_DOT,)), 4), (G610, 2), (Device("Mali-G71"), 2)],
)
def test_bifrosts_8_bit_block_is_wider_with_the_dot_product(device, n0):
    config = default_config(Layer(SQUARE, Q8), Gpu("g71", device=device))
    assert config == rhs_only(4, n0, 16, 128, 1, 1, 0)


@pytest.mark.parametrize(
    ("data_type", "device", "config"),
    [(F32, None, native(1, 1, 1)), (Q8, None, native(5, 2, 16)), (Q8, G610, native(2, 8, 16))],
)
def test_a_changing_rhs_runs_native(data_type, device, config):
    layer = Layer(SQUARE, data_type, Variant(constant_rhs=False, signed=data_type is Q8))
    assert default_config(layer, Gpu("g715", device=device)) == config


def test_a_forced_strategy_takes_its_own_table_if_it_has_one():
    layer, gpu = Layer(SQUARE), Gpu("g715")
    assert default_config_of(RESHAPED, layer, gpu) == reshaped(5, 4, 4, 2, 16, 0, 1, 1, 0)
    assert default_config_of(RHS_ONLY, layer, gpu) is None
    assert default_config_of(RESHAPED, Layer(SQUARE, Q8), gpu) is None


def test_the_choices_are_those_in_a_real_tuner_csv():
    layers = read_tuner_layers(Path(__file__).parent / "data/acl-tuner/defaults.csv")
    chosen = [default_config(layer, Gpu("g610", AclVersion(23, 11))) for layer in layers]
    assert len(layers) == 12 and chosen == [layer.default_config for layer in layers]


@pytest.mark.parametrize("strategy", Strategy)
def test_every_listed_config_is_valid_and_no_fallback_is_an_image(strategy):
    for data_type, tables in read_tables(strategy).items():
        for table in tables:
            assert set(table.gpus) <= set(TARGETS)
            for _, *answers in table.rules + table.nearest:
                configs = [Config.from_fields(strategy, *numbers(text)) for text in answers]
                assert not any(invalid_reason(config, data_type) for config in configs)
                assert [config.export_image for config in configs] in ([0], [1], [1, 0])


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.tuples(*[st.integers(1, 5000)] * 3, st.sampled_from([1, 36])), st.sampled_from(DataType))
def test_every_gpu_has_a_clamped_config_for_every_strategy_that_it_picks(shape, data_type):
    layer = Layer(shape, data_type)
    for gpu in (Gpu(target, version) for target in TARGETS for version in (OLDEST, NEWEST)):
        if strategy := default_strategy(layer, gpu):
            config = default_config(layer, gpu)
            assert config.strategy is strategy and config == clamp(config, layer.shape)
