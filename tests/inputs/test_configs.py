import pytest

from gemm_tuner.inputs.configs import (
    config_format_help,
    read_any_configs,
    read_configs,
    shipped_configs,
)
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import CONFIG_FIELDS, Config, DataType, Strategy
from gemm_tuner.problem.rules import invalid_reason
from tests.inputs.acl_defaults import acl_defaults

NATIVE = Config(Strategy.NATIVE, 1, 4, 4)
RHS_ONLY = Config(Strategy.RESHAPED_RHS_ONLY, 2, 4, 8, h0=16, interleave_rhs=0, transpose_rhs=1)
RESHAPED = Config(Strategy.RESHAPED, 4, 2, 8, v0=1, h0=3, interleave_lhs=1, transpose_rhs=1)


@pytest.fixture
def file(tmp_path):
    def write(text):
        (path := tmp_path / "configs.csv").write_text(text)
        return path

    return write


@pytest.mark.parametrize(
    ("text", "data_type", "config"),
    [
        ("1,4,4", "f32", NATIVE),
        ("K0;M0;N0\n4;1;4.0;", "f32", NATIVE),
        ("2,4,8,16,0,1,0", "f16", RHS_ONLY),
        ("2,4,8,16,false,TRUE,False # best", "f32", RHS_ONLY),
        ("2,4,8,16,0,1", "qasymm8", RHS_ONLY),
        ("m0,n0,k0,h0,ir,tr,export_to_cl_image_rhs,note\n2,4,8,16,0,1,0,x", "f32", RHS_ONLY),
        ("4,2,8,1,3,1,0,1,0", "qasymm8", RESHAPED),
        ("4,2,8,1,3,1,0,1", "qasymm8", RESHAPED),
    ],
)
def test_rows_are_in_the_order_of_arms_script(file, text, data_type, config):
    assert read_configs(file(text), config.strategy.upper(), data_type) == [config]
    assert read_any_configs(file(text), data_type) == [config]


def test_repeated_and_unsupported_rows_keep_their_places(file):
    configs = read_configs(file("1,4,4\n9,5,4\n1,4,4"), "native")
    assert configs == [NATIVE, Config(Strategy.NATIVE, 9, 5, 4), NATIVE]


def test_one_file_may_mix_strategies(file):
    named = (
        "strategy,m0,n0,k0,v0,h0,interleave_lhs,interleave_rhs,transpose_rhs\n"
        "native,1,4,4\nReshaped-Only-RHS,2,4,8,0,16,0,0,1\nreshaped,4,2,8,1,3,1,0,1"
    )
    for text in (named, "1,4,4\n2,4,8,16,0,1,0\n4,2,8,1,3,1,0,1,0"):
        assert read_any_configs(file(text)) == [NATIVE, RHS_ONLY, RESHAPED]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,4,4", "line 1: expected the 7 fields .* fits the strategy native"),
        ("4,2,8,1,3,1,0,1,0", "fits the strategy reshaped$"),
        ("m0,n0,k0\n1,4,4", "fits the strategy native"),
        ("2,4,8,16,0,1", "got 6, which fits reshaped_rhs_only in qasymm8"),
        ("2,4,8,16,0,1,0\n2,4,8,16", "line 2: .* got 4"),
        ("2,4,B,16,0,1,0", "line 1, k0: .* got 'B'"),
        ("0,4,8,16,0,1,0", "line 1, m0"),
        ("2,4,8,-1,0,1,0", "line 1, h0"),
        ("2,4,8,16,2,1,0", "interleave_rhs: expected 0, 1, false or true"),
        ("m0,n0,k0,h0,tr,img\n2,4,8,16,1,0", "expected a column interleave_rhs"),
    ],
)
def test_bad_row_is_named(file, text, message):
    with pytest.raises(InputError, match=message):
        read_configs(file(text), "reshaped_rhs_only", "f32")


@pytest.mark.parametrize("data_type", DataType)
@pytest.mark.parametrize("strategy", Strategy)
def test_help_names_each_field_and_has_a_valid_example(file, strategy, data_type):
    text = config_format_help(strategy, data_type)
    assert ",".join(CONFIG_FIELDS[strategy]) in text
    example = text.partition("For example: ")[2].split()[0]
    (config,) = read_configs(file(example), strategy, data_type)
    assert invalid_reason(config, data_type) is None


@pytest.mark.parametrize("data_type", DataType)
def test_shipped_configs_are_valid_distinct_and_hold_acls_defaults(data_type):
    configs = shipped_configs(data_type)
    defaults = {config for kind, config in acl_defaults() if kind is data_type}
    assert len(defaults) > 20
    assert defaults <= set(configs)
    assert len(set(configs)) == len(configs)
    assert not any(invalid_reason(config, data_type) for config in configs)
    assert {config.strategy for config in configs} == set(Strategy)
