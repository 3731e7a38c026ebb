"""The command lines of ACL's five benchmark programs."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import (
    CONFIG_FIELDS,
    FAMILIES,
    PLAIN,
    Config,
    DataType,
    Experiment,
    Shape,
    Strategy,
    layer_key,
)
from gemm_tuner.problem.geometry import launch_shape
from gemm_tuner.problem.measurement import Build, Observation, Timing, TunerMode
from gemm_tuner.problem.rules import needed_fields

# By strategy and by whether the type is a float.
PROGRAMS = {
    (strategy, is_float): name
    for is_float in (True, False)
    for strategy, family in FAMILIES.items()
    if (name := family.acl.float_program if is_float else family.acl.quantised_program)
}
FUSED = PROGRAMS[Strategy.RESHAPED_RHS_ONLY, False]
_KINDS = {name: kind for kind, name in PROGRAMS.items()}
# What the programs take for arguments that are left out: M, N, K, B, the block, then the rest.
_DEFAULT_ARGUMENTS = (100, 100, 50, 1, 4, 4, 4, 1, 1, 1, 1, 1, 1)
_FLAGS = ("interleave_lhs", "interleave_rhs", "transpose_rhs", "export_image")


def program_for(experiment: Experiment) -> str | None:
    return PROGRAMS.get((experiment.config.strategy, experiment.data_type.is_float))


def config_arguments(experiment: Experiment) -> tuple[int, ...]:
    config = experiment.config
    names = CONFIG_FIELDS[config.strategy]
    if not config.export_image:
        names = needed_fields(config.strategy, experiment.data_type)
    return tuple(getattr(config, name) for name in names)


def program_arguments(experiment: Experiment, timing: Timing) -> list[str]:
    numbers = ",".join(map(str, (*launch_shape(experiment), *config_arguments(experiment))))
    return [
        f"--example_args={numbers},--type={experiment.data_type},--tuner-mode={timing.mode}",
        f"--iterations={timing.iterations}",
        "--instruments=OPENCL_TIMER_MS",
    ]


def plain_gemm_notes(observations: Iterable[Observation]) -> Iterator[str]:
    """Says how many of a model's layers the programs could only approximate.

    Their times are the only ones of exact builds that were never checked.
    """
    timed = (
        each.experiment
        for each in observations
        if each.launches and not each.checked and each.build is Build.EXACT
    )
    layers = set(map(layer_key, timed))
    # Whether the RHS is constant changes no kernel.
    if count := sum(replace(variant, constant_rhs=True) != PLAIN for *_, variant in layers):
        yield (
            f"Layers that were timed as plain GEMMs of their size: {count:,}. "
            "ACL's programs cannot apply a layer's own bias, activation or layout."
        )


def parse_command_line(program: str, command_line: str) -> tuple[Experiment, TunerMode]:
    """What the program ran. A header that Arm's script took for a shape is an `InputError`."""
    if program not in _KINDS:
        raise InputError(expected("program", _KINDS, repr(program[:80])))
    strategy, is_float = _KINDS[program]
    # A shapes file with CRLF line ends leaves a carriage return after B.
    arguments = re.search(r"--example_args=([^ ]*)", command_line.replace("\r", ""))
    words = arguments[1].split(",") if arguments else []
    options = dict(word.partition("=")[::2] for word in words if word.startswith("--"))
    given = [word for word in words if not word.startswith("--")]
    if not all(re.fullmatch("[0-9]{1,9}", word) for word in given):
        raise InputError(expected("--example_args", "whole numbers", repr(",".join(given)[:80])))
    numbers = [*map(int, given), *_DEFAULT_ARGUMENTS[len(given) :]]
    shape = Shape(*numbers[:4])
    if min(shape) < 1:
        raise InputError(expected("M,N,K,B", "sizes of 1 or more", shape))
    fields = dict(zip(CONFIG_FIELDS[strategy], numbers[4:], strict=False))
    fields |= {name: min(fields[name], 1) for name in _FLAGS if name in fields}
    if not is_float:
        fields["export_image"] = 0
    data_type = DataType(options.get("--type", DataType.F32 if is_float else DataType.QASYMM8))
    if data_type.is_float != is_float:
        raise InputError(
            expected(f"--type of {program}", "a float" if is_float else "qasymm8", data_type)
        )
    mode = TunerMode(options.get("--tuner-mode", TunerMode.RAPID))
    return Experiment(shape, Config(strategy, **fields), data_type), mode
