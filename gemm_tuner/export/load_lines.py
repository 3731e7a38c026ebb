"""The lines that load the exported files."""

import json
import shlex
from pathlib import Path

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE


def load_lines(folder: str | Path = ".") -> list[str]:
    """Headings, each followed by indented code with the paths of the files in this folder.

    They leave ACL's tuner on, or depthwise, im2col and pooling kernels would stay untuned.
    """
    paths = [str(Path(folder) / name) for name in (MLGO_FILE, TUNER_FILE)]
    mlgo, tuner = (json.dumps(path, ensure_ascii=False) for path in paths)
    mlgo_word, tuner_word = map(shlex.quote, paths)
    level = 2  # Arm NN's name for ACL's default mode, normal
    return [
        "Load in ACL, before configuring any operator:",
        "  static arm_compute::CLGEMMHeuristicsHandle heuristics;",
        "  static arm_compute::CLTuner tuner(true);",
        f'  if (!heuristics.reload_from_file({mlgo})) throw std::runtime_error("bad .mlgo file");',
        f"  tuner.load_from_file({tuner});",
        "  arm_compute::CLScheduler::get().default_init(&tuner, &heuristics);",
        f"  // After the first run, which tunes: tuner.save_to_file({tuner});",
        "In ACL's graph examples:",
        f"  --target=CL --mlgo-file={mlgo_word} --tuner-file={tuner_word} --enable-tuner",
        "In Arm NN:",
        "  armnn::IRuntime::CreationOptions options;",
        '  options.m_BackendOptions.push_back(armnn::BackendOptions{"GpuAcc", {',
        f'      {{"MLGOTuningFilePath", {mlgo}}},',
        f'      {{"TuningFile", {tuner}}},',
        f'      {{"TuningLevel", {level}}}}}}});',
        "  auto runtime = armnn::IRuntime::Create(options);",
        "In Arm NN's ExecuteNetwork:",
        f"  -c GpuAcc --MLGOTuningFilePath {mlgo_word} --tuning-path {tuner_word} "
        f"--tuning-level {level}",
    ]
