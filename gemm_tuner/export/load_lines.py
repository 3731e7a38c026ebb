"""The lines that load the exported files."""

import json
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.targets import FIFTH_GEN, UNASSIGNED, Gpu
from gemm_tuner.problem.experiment import Layer

SOURCE_FILE = "src/runtime/CL/CLScheduler.cpp"
SOURCE_LINE = "_target = get_target_from_device(device);"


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


def load_lines(folder: str | Path = ".", renamed: Sequence[str] = ()) -> list[str]:
    """Headings, each followed by indented code with the paths of the files in this folder.

    They leave ACL's tuner on, or depthwise, im2col and pooling kernels would stay untuned.
    `renamed` has the names that stand in for `5th Gen`.
    """

    def renaming(line: Callable[[str], str]) -> list[str]:
        several = ["  // Only the line for your GPU:"] * (len(renamed) > 1)
        return [*several, *(f"  {line(target)}" for target in renamed)]

    rebuilt = ", with the set_target line below built into ACL" * bool(renamed)
    source = f"For programs that cannot call set_target, add to ACL's {SOURCE_FILE}:"
    change = [source, f"  // After {SOURCE_LINE}", *renaming(source_change)]
    again = ["  // Call it again if you unload every network, which resets the name."]
    paths = [str(Path(folder) / name) for name in (MLGO_FILE, TUNER_FILE)]
    mlgo, tuner = (json.dumps(path, ensure_ascii=False) for path in paths)
    mlgo_word, tuner_word = map(shlex.quote, paths)
    is_cut = not {" ", ","}.isdisjoint(str(folder))
    level = 2  # Arm NN's name for ACL's default mode, normal
    return [
        "Load in ACL, before configuring any operator:",
        "  static arm_compute::CLGEMMHeuristicsHandle heuristics;",
        "  static arm_compute::CLTuner tuner(true);",
        f'  if (!heuristics.reload_from_file({mlgo})) throw std::runtime_error("bad .mlgo file");',
        f"  tuner.load_from_file({tuner});",
        "  arm_compute::CLScheduler::get().default_init(&tuner, &heuristics);",
        *renaming(set_target_call),
        f"  // After the first run, which tunes: tuner.save_to_file({tuner});",
        f"In ACL's graph examples{rebuilt}:",
        f"  --target=CL --mlgo-file={mlgo_word} --tuner-file={tuner_word} --enable-tuner",
        "  # benchmark_graph_* take these only in --example_args=, joined by commas.",
        *["  # They cut a path at a space or a comma: move the files."] * is_cut,
        "In Arm NN:",
        "  armnn::IRuntime::CreationOptions options;",
        '  options.m_BackendOptions.push_back(armnn::BackendOptions{"GpuAcc", {',
        f'      {{"MLGOTuningFilePath", {mlgo}}},',
        f'      {{"TuningFile", {tuner}}},',
        f'      {{"TuningLevel", {level}}}}}}});',
        "  auto runtime = armnn::IRuntime::Create(options);",
        *(renaming(set_target_call) + again if renamed else ()),
        f"In Arm NN's ExecuteNetwork{rebuilt}:",
        f"  -c GpuAcc --MLGOTuningFilePath {mlgo_word} --tuning-path {tuner_word} "
        f"--tuning-level {level}",
        *(change if renamed else ()),
    ]
