import pytest

from gemm_tuner.acl.versions import AclVersion
from gemm_tuner.problem.device import IMAGE_FROM_BUFFER, Device
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy, Variant
from gemm_tuner.problem.geometry import Role, global_size
from gemm_tuner.problem.local_sizes import LaunchLimits, tuner_sizes, untuned_lws
from gemm_tuner.problem.measurement import TunerMode
from gemm_tuner.problem.memory import memory_reason
from gemm_tuner.problem.rules import clamp, invalid_reason, unsupported_reason

NATIVE, RHS_ONLY, RESHAPED = Strategy
F32, F16, QASYMM8 = DataType
BOARD = Device(
    "Mali-G610",
    extensions=(IMAGE_FROM_BUFFER,),
    image_max_width=1000,
    image_max_height=100,
    image_pitch_alignment=64,
    memory_bytes=2 << 30,
    max_allocation_bytes=2 << 30,
    shares_host_memory=True,
)


def experiment(shape, strategy, *fields, data_type=F32):
    return Experiment(Shape(*shape), Config.from_fields(strategy, *fields), data_type)


@pytest.mark.parametrize(
    ("strategy", "fields", "data_type", "reason"),
    [
        (NATIVE, (1, 1, 1), F32, None),
        (NATIVE, (4, 5, 4), F32, "n0: expected one of 1, 2, 3, 4, 8, 16; got 5"),
        (RHS_ONLY, (4, 1, 4, 1, 1, 1, 0), QASYMM8, None),
        (RHS_ONLY, (4, 4, 4, 1, 1, 0, 0), QASYMM8, "transpose_rhs: expected 1; got 0"),
        (RHS_ONLY, (4, 2, 4, 1, 1, 1, 1), F16, None),
        (
            RHS_ONLY,
            (4, 2, 4, 1, 1, 0, 1),
            F16,
            "n0 with export_image=1: expected one of 4, 8, 16; got 2",
        ),
        (RESHAPED, (5, 4, 4, 2, 2, 0, 1, 1, 0), F32, None),
        (
            RESHAPED,
            (5, 4, 4, 2, 2, 0, 1, 0, 0),
            F32,
            "m0 with transpose_rhs=0: expected one of 2, 3, 4, 8; got 5",
        ),
        (RESHAPED, (1, 4, 4, 2, 2, 0, 1, 1, 0), F32, "m0: expected 2 to 8; got 1"),
    ],
)
def test_validation(strategy, fields, data_type, reason):
    assert invalid_reason(Config.from_fields(strategy, *fields), data_type) == reason


def test_clamping():
    config = Config.from_fields(RESHAPED, 4, 4, 4, 8, 0, 0, 1, 1, 0)
    assert clamp(config, Shape(9, 1000, 5))[4:6] == (2, 250)
    assert clamp(config._replace(h0=16), Shape(1, 3, 5))[4:6] == (1, 1)


def test_what_a_device_lacks_is_named():
    image = RHS_ONLY, 4, 4, 4, 2, 1, 1, 1
    assert unsupported_reason(experiment((8, 800, 500), *image), BOARD) is None
    assert "wider" in unsupported_reason(experiment((8, 800, 501), *image), BOARD)
    assert "taller" in unsupported_reason(experiment((8, 408, 8, 2), *image), BOARD)
    assert IMAGE_FROM_BUFFER in unsupported_reason(experiment((8, 8, 8), *image), Device(""))
    assert "fp16" in unsupported_reason(experiment((8, 8, 8), *image, data_type=F16), BOARD)


def test_a_board_with_two_gigabytes_keeps_half_for_its_system():
    config = RHS_ONLY, 1, 4, 4, 4, 1, 1, 0
    assert memory_reason(experiment((1, 4096, 25088), *config), BOARD) is None
    assert "the budget here is 921 MiB" in memory_reason(
        experiment((1, 8192, 25088), *config), BOARD
    )


def test_launch_sizes_are_those_in_acls_result_files():
    reshaped = experiment((784, 128, 1152), RESHAPED, 4, 4, 16, 2, 2, 1, 1, 1, 0)
    assert global_size(reshaped, Role.RESHAPE_LHS) == (72, 196, 1)
    assert global_size(reshaped, Role.GEMM) == (32, 256, 1)
    assert global_size(experiment((197, 64, 197, 12), NATIVE, 8, 4, 8), Role.GEMM) == (16, 32, 12)


@pytest.mark.parametrize(
    ("shape", "lws"),
    [((64, 1024, 8), (32, 4, 1)), ((64, 1025, 8), (2, 16, 1)), ((64, 1025, 8, 2), (4, 4, 2))],
)
def test_untuned_local_size(shape, lws):
    assert untuned_lws(experiment(shape, NATIVE, 4, 4, 4), Role.GEMM, BOARD) == lws


def test_tuner_candidates_keep_within_the_kernels_limits():
    g71 = LaunchLimits(384, (256, 256, 256), non_uniform=True)
    assert len(tuner_sizes(TunerMode.RAPID, (16, 16, 3), g71)) == 11
    assert len(tuner_sizes(TunerMode.RAPID, (16, 16, 3), g71._replace(non_uniform=False))) == 5
    assert {x for x, _, _ in tuner_sizes(TunerMode.NORMAL, (12, 2, 1), g71)} == {
        1,
        2,
        3,
        4,
        6,
        8,
        12,
    }
    assert (11, 1, 1) in tuner_sizes(TunerMode.NORMAL, (12, 2, 17), g71)
    exhaustive = tuner_sizes(TunerMode.EXHAUSTIVE, (128, 128, 1), g71)
    assert {(64, 6, 1), (12, 32, 1)} <= set(exhaustive)
    assert max(x * y for x, y, _ in exhaustive) == 384


def test_versions_sort_by_release_and_choose_the_rounding():
    names = ["v23.02", "v24.11", "v24.11.1", "v25.04", "v52.3.0"]
    versions = [AclVersion.parse(name.upper()) for name in names]
    assert [str(each) for each in sorted(versions)] == names
    assert [each.floors_multiply for each in versions] == [False, False, True, True, True]
    with pytest.raises(InputError, match=r"from v23\.02 on"):
        AclVersion.parse("22.11")
    with pytest.raises(InputError, match=r"number of its \.so file"):
        AclVersion.parse("33.0.0")


def test_variant_reads_back_from_its_text():
    variant = Variant(bias=True, row_sums=False, out_width=14)
    assert (str(variant), Variant.parse(str(variant))) == ("bias row_sums=0 out_width=14", variant)
