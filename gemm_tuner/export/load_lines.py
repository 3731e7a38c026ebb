"""The lines that load the exported files."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.targets import FIFTH_GEN, UNASSIGNED, Gpu
from gemm_tuner.problem.experiment import Layer

SOURCE_FILE = "src/runtime/CL/CLScheduler.cpp"
SOURCE_LINE = "_target = get_target_from_device(device);"
_SCHEDULER = '#include "arm_compute/runtime/CL/CLScheduler.h"'


class Recipe(NamedTuple):
    heading: str
    language: str
    code: str


def needs_renaming(gpu: Gpu, layers: Iterable[Layer]) -> bool:
    """Whether the device's name, the user's or a tuner CSV shows that ACL says `5th Gen`."""
    is_renamed = gpu.is_renamed or any(f"_{FIFTH_GEN}_MP" in x.tuner_key for x in layers)
    return is_renamed and gpu.target != UNASSIGNED


def set_target_call(target: str) -> str:
    """It spares other GPUs that the program may run on, and releases that know this one."""
    scheduler, names = "arm_compute::CLScheduler::get()", "arm_compute::GPUTarget"
    return (
        f"if ({scheduler}.target() == {names}::FIFTHGEN) "
        f"{scheduler}.set_target({names}::{target.upper()});"
    )


def source_change(target: str) -> str:
    return f"if (_target == GPUTarget::FIFTHGEN) set_target(GPUTarget::{target.upper()});"


def recipes(renamed: Sequence[str] = ()) -> list[Recipe]:
    """For files in the working directory. `renamed` has the names that stand in for `5th Gen`.

    They leave ACL's tuner on, or depthwise, im2col and pooling kernels would stay untuned.
    """

    def renaming(line: Callable[[str], str]) -> list[str]:
        return [*["// Only the line for your GPU:"] * (len(renamed) > 1), *map(line, renamed)]

    level = 2  # Arm NN's name for ACL's default mode, normal
    acl = [
        "#include <stdexcept>",
        '#include "arm_compute/runtime/CL/CLGEMMHeuristicsHandle.h"',
        _SCHEDULER,
        '#include "arm_compute/runtime/CL/CLTuner.h"',
        "",
        "static arm_compute::CLGEMMHeuristicsHandle heuristics;",
        "static arm_compute::CLTuner tuner(true);",
        f'if (!heuristics.reload_from_file("{MLGO_FILE}")) throw std::runtime_error("bad .mlgo");',
        f'tuner.load_from_file("{TUNER_FILE}");',
        "arm_compute::CLScheduler::get().default_init(&tuner, &heuristics);",
        *renaming(set_target_call),
        f'// After the first run, which tunes: tuner.save_to_file("{TUNER_FILE}");',
    ]
    armnn = [
        "#include <armnn/ArmNN.hpp>",
        *[_SCHEDULER] * bool(renamed),
        "",
        "armnn::IRuntime::CreationOptions options;",
        'options.m_BackendOptions.push_back(armnn::BackendOptions{"GpuAcc", {',
        f'    {{"MLGOTuningFilePath", "{MLGO_FILE}"}},',
        f'    {{"TuningFile", "{TUNER_FILE}"}},',
        f'    {{"TuningLevel", {level}}}}}}});',
        "auto runtime = armnn::IRuntime::Create(options);",
        *renaming(set_target_call),
        *["// Call it again if you unload every network, which resets the name."] * bool(renamed),
    ]
    graph = f"--target=CL --mlgo-file={MLGO_FILE} --tuner-file={TUNER_FILE} --enable-tuner"
    execute = f"--MLGOTuningFilePath {MLGO_FILE} --tuning-path {TUNER_FILE} --tuning-level {level}"
    rebuilt = ", with the set_target line below built into ACL" * bool(renamed)
    change = Recipe(
        f"For programs that cannot call set_target, add to ACL's {SOURCE_FILE}",
        "cpp",
        "\n".join([f"// After {SOURCE_LINE}", *renaming(source_change)]),
    )
    return [
        Recipe("In ACL, before configuring any operator", "cpp", "\n".join(acl)),
        Recipe(f"In ACL's graph examples{rebuilt}", "text", graph),
        Recipe("In Arm NN", "cpp", "\n".join(armnn)),
        Recipe(f"In Arm NN's ExecuteNetwork{rebuilt}", "text", f"-c GpuAcc {execute}"),
        *[change] * bool(renamed),
    ]
