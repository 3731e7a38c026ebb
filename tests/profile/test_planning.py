import shlex

import pytest
from hypothesis import given, settings
from typer.testing import CliRunner

from gemm_tuner.cli.app import build_app
from gemm_tuner.inputs.configs import shipped_configs
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.rules import invalid_reason
from gemm_tuner.profile.buffers import refusal
from gemm_tuner.profile.case import Settings
from gemm_tuner.profile.cases import plan_cases
from gemm_tuner.profile.catalogue import NamedKernel, _dense_named, choose_kernels
from gemm_tuner.profile.opencl.specs import timed_specs
from gemm_tuner.profile.problems import Conv, Gemm
from gemm_tuner.profile.rows import list_cases
from gemm_tuner.profile.sizes import span
from gemm_tuner.runners.opencl.kernels import KernelChooser
from tests.profile.oracle import convs, gemms, sparse_gemms

APP = build_app(["profile"])


def invoke(words):
    return CliRunner().invoke(APP, words, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("7", [7]),
        ("64:256:64", [64, 128, 192, 256]),
        ("1:3, 9,2", [1, 2, 3, 9]),
        ("3:50:*4", [3, 12, 48]),
    ],
)
def test_sizes_take_lists_and_ranges(text, sizes):
    assert [each.m for each in span(Gemm, {"m": text, "n": "1", "k": "1"})] == sizes


def test_a_convolution_takes_one_number_or_one_for_each_axis():
    texts = {"size": "9x8", "channels": "1", "filters": "1", "window": "1x7,2:3", "padding": "same"}
    assert span(Conv, texts, axes=2) == [
        Conv((9, 8), 1, 1, window=window, padding="same") for window in ((1, 7), 2, (3, 3))
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gemm --m 0", "--m: expected a size from 1"),
        ("gemm --m 9:1", "--m: expected a size, a list"),
        ("gemm --m 1:9:0", "got '1:9:0'"),
        ("gemm --k 1:9999999999", "at most 100,000 problems"),
        ("gemm --m 1:999 --n 1:999", "at most 100,000 problems"),
        ("gemm --alpha nan", "--alpha: expected a number"),
        ("gemm --beta x", "--beta: expected numbers"),
        ("gemm --layout-a diagonal", "--layout-a: expected one of row, column"),
        ("gemm --lda 255", "--lda: expected at least 256"),
        ("gemm --m 9 --layout-a column --lda 8", "at least 9, the length of a column"),
        ("gemm --batch 2 --stride-c 65535", "--stride-c: expected batches that do not overlap"),
        ("gemm --batch 2 --stride-c 0", "--stride-c: expected a size from 1"),
        ("gemm --beta 1 -d qasymm8", "expected f32 or f16"),
        ("gemm --kernels sparse_8x8x4", "--kernels: expected a name"),
        ("gemm --kernels native_4x4x4_h2", "--kernels: expected a name"),
        ("gemm --kernels native_4x4x4 -s reshaped", "-s: expected the strategy"),
        ("gemm --seed -1", "--seed: expected 0 or more"),
        ("conv2d --size 4 --window 3 --dilation 2", "expected a padded size from 5"),
        ("conv2d --window 3x3x3", "--window: expected 3x1, a size"),
        ("conv3d --stride 0", "--stride: expected a size from 1"),
        ("sparse-gemm -d qasymm8", "expected f32 or f16"),
    ],
)
def test_bad_input_is_refused_before_any_device_opens(arguments, message):
    with pytest.raises(InputError) as raised:
        invoke(["profile", *arguments.split()])
    assert message in str(raised.value)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(gemms() | convs(2) | convs(3) | sparse_gemms())
def test_the_reproducing_command_names_the_same_case(problem):
    case = plan_cases(problem, Settings())[-1]
    listed = invoke(
        [*shlex.split(case.command({"--device": 0}, (4, 2, 1)))[1:], "--list"]
    ).splitlines()
    wanted = list_cases([case]).to_csv(index=False).splitlines()
    assert listed[0] == wanted[0]
    cells = [
        [cell.removesuffix(".0") for cell in each[-1].split(",")[1:]] for each in (listed, wanted)
    ]
    assert cells[0] == cells[1]


@pytest.mark.parametrize("data_type", DataType)
def test_a_name_describes_its_kernel_and_the_defaults_are_valid(data_type):
    for kernel in map(NamedKernel, shipped_configs(data_type)):
        assert _dense_named(str(kernel)) == [kernel]
    assert not any(invalid_reason(each.config, data_type) for each in choose_kernels((), data_type))


def test_patterns_filter_the_kernels_of_a_config_file(tmp_path):
    (tmp_path / "configs.csv").write_text("4,4,4\n4,8,4\n2,4,4\n")
    chosen = choose_kernels("NATIVE_4x*", DataType.F32, tmp_path / "configs.csv")
    assert list(map(str, chosen)) == ["native_4x4x4", "native_4x8x4"]


def test_a_sparse_kernel_always_has_dense_ones_beside_it():
    *dense, sparse = choose_kernels("sparse_4x4x4", DataType.F32, with_sparse=True)
    assert str(sparse) == "sparse_4x4x4" and dense == choose_kernels((), DataType.F32)


def test_layouts_and_strides_use_the_very_kernels_that_the_sweep_times():
    chooser = KernelChooser(Device("any"), floors_multiply=True)
    for case in plan_cases(Gemm(9, 9, 9, 2, layout_a="column", ldb=12, stride_c=99), Settings()):
        assert timed_specs(case, chooser) == chooser.timed(case.experiment, case.request.build)


def test_the_lowered_input_counts_towards_memory():
    small = Device("any", memory_bytes=2**24)
    plain, lowered = (
        plan_cases(Conv((256, 256), 8, 8, window=window, padding="same"), Settings())[0]
        for window in (1, 3)
    )
    assert refusal(plain, small) is None and "MiB of memory" in refusal(lowered, small)
