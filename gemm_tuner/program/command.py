"""The command that `--app` gives: which words run it, and what its output says."""

import logging
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from gemm_tuner.acl.launches.armnn import parse_armnn_output
from gemm_tuner.acl.launches.benchmark_json import parse_graph_json
from gemm_tuner.acl.launches.times import Inference, typical
from gemm_tuner.files.text_files import readable
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.measurement import TunerMode

log = logging.getLogger(__name__)

MLGO_MARK, TUNER_MARK = "{mlgo}", "{tuner}"
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)  # of a variable, before the program
_TUNING_LEVELS = list(TunerMode)  # Arm NN numbers them in this order
_NUMBER = re.compile(r"(?<![\w.,])(\d+\.?\d*|\.\d+)(e[-+]?\d+)?(?![.,]?\d)", re.IGNORECASE)
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[|&;<>`$]+|(?<![^\s=])~")
# The network's own options, which a benchmark program passes over in silence.
_NETWORK_OPTION = re.compile(r"--(type|layout|batches|fast-math|data|model-id)(=.*)?")


class Paths(NamedTuple):
    """Scratch files on the board."""

    mlgo: str
    tuner: str
    result: str


class RunOutput(NamedTuple):
    stdout: str
    stderr: str
    result: str  # the file at `Paths.result`
    tuner_csv: str  # as the program left it
    seconds: float


class Command(ABC):
    times_kernels = True  # if not, we can neither switch its tuner nor set its iterations
    mode = TunerMode.NORMAL  # the breadth of ACL's tuner, unless the command names another
    metric: re.Pattern[str] | None = None

    def __init__(self, given: Sequence[str], at: int = 0) -> None:
        """`given[at]` is the program, which may follow variables or another, such as taskset."""
        self.given, self._at = list(given), at

    def __str__(self) -> str:
        return readable(shlex.join(self.given))

    @property
    def network(self) -> str:
        """The file that the network is named after."""
        models = (x for x in self.given if x.endswith((".tflite", ".onnx", ".armnn")))
        programs = (x for x in self.given[self._at :] if not ASSIGNMENT.match(x))
        return readable(next(models, None) or next(programs, "program")).rpartition("=")[2]

    @abstractmethod
    def words(self, paths: Paths, mode: TunerMode, iterations: int) -> list[str]:
        """A run either tunes or is timed: Arm NN crashes if it does both."""

    @abstractmethod
    def read(self, output: RunOutput) -> Inference:
        """Of a timed run. Raises `InputError` if it tells no time."""

    def _find(self, pattern: str) -> list[str]:
        return re.findall(pattern, " ".join(self.given[self._at :]), re.IGNORECASE)


class GraphProgram(Command):
    """One of ACL's `benchmark_graph_*`. Of an option that is given twice, it takes the last."""

    def __init__(self, given: Sequence[str], at: int) -> None:
        super().__init__([word for word in given if not word.startswith("--instruments=")], at)
        for word in filter(_NETWORK_OPTION.fullmatch, given[at:]):
            log.warning("The program ignores %s. Give it as --example_args=%s", word, word)
        if modes := self._find("--tuner-mode=(rapid|normal|exhaustive)"):
            self.mode = TunerMode(modes[-1])

    def words(self, paths: Paths, mode: TunerMode, iterations: int) -> list[str]:
        inner = [f"--mlgo-file={paths.mlgo}", f"--tuner-file={paths.tuner}"]
        inner += [] if self._find("--example_args=\\S*--target=") else ["--target=CL"]
        tuner = ["--enable-tuner", f"--tuner-mode={mode}"]
        inner += ["--no-enable-tuner"] if mode is TunerMode.OFF else tuner
        return [
            *self.given,
            f"--example_args={','.join(inner)}",
            f"--iterations={max(iterations, 2)}",  # a single one would list the tuner's every try
            # Without the OpenCL timer, ACL's tuner makes queues of its own and fails on NVIDIA.
            "--instruments=opencl_timer_us,wall_clock_timer_ms",
            "--log-level=ALL",
            f"--json-file={paths.result}",
        ]

    def read(self, output: RunOutput) -> Inference:
        if not output.result:
            raise InputError("it wrote no result file")
        return _with_kernels(parse_graph_json(output.result))


class ExecuteNetwork(Command):
    def __init__(self, given: Sequence[str], at: int) -> None:
        super().__init__(given, at)
        if levels := self._find("--tuning-level[= ]([123])"):
            self.mode = _TUNING_LEVELS[int(levels[-1])]

    def words(self, paths: Paths, mode: TunerMode, iterations: int) -> list[str]:
        return [
            *self.given,
            *([] if self._find(" (?:-c|--compute)") else ["-c", "GpuAcc"]),
            *("--MLGOTuningFilePath", paths.mlgo, "--tuning-path", paths.tuner),
            *("--tuning-level", str(_TUNING_LEVELS.index(mode)), "--iterations", str(iterations)),
            *["--event-based-profiling"] * (mode is TunerMode.OFF),
            "--do-not-print-output",
        ]

    def read(self, output: RunOutput) -> Inference:
        return _with_kernels(parse_armnn_output(output.stdout))


class OtherCommand(Command):
    """Timed as a whole, or by a number in its output."""

    times_kernels = False

    def __init__(self, given: Sequence[str], metric: str | None) -> None:
        super().__init__(given)
        try:
            self.metric = None if metric is None else re.compile(metric, re.MULTILINE)
        except re.error as error:
            given_text = f"{metric!r} ({error})"
            raise InputError(expected("--metric", "a regular expression", given_text)) from None

    def words(self, paths: Paths, mode: TunerMode, iterations: int) -> list[str]:
        return [
            x.replace(MLGO_MARK, paths.mlgo).replace(TUNER_MARK, paths.tuner) for x in self.given
        ]

    def read(self, output: RunOutput) -> Inference:
        if not self.metric:
            return Inference(1e6 * output.seconds)
        matches = self.metric.finditer(f"{output.stdout}\n{output.stderr}")
        if not (texts := [match[1 if self.metric.groups else 0] or "" for match in matches]):
            raise InputError(
                f"--metric {shlex.quote(self.metric.pattern)} matches none of its output"
            )
        return Inference(typical(list(map(_metric_value, texts))))


def _metric_value(text: str) -> float:
    numbers = [float(match[0]) for match in _NUMBER.finditer(text)]
    if len(numbers) != 1 or not 0 < numbers[0] < 1e100 or re.search(r"(?<!\w)-[\d.]", text):
        raise InputError(expected("--metric", "to find one time above 0", repr(text[:80])))
    return numbers[0]


def _with_kernels(inference: Inference) -> Inference:
    if not sum(each.time_us for each in inference.kernels):
        raise InputError("it timed no OpenCL kernel, so the network did not run on the GPU")
    if not inference.time_us:
        raise InputError("it printed no time for an inference")
    return inference


def parse_command(app: str | Sequence[str], metric: str | None = None) -> Command:
    """`app` is a list of words, or is split as a shell would. Nothing in it is expanded."""
    try:
        words = (
            shlex.split(app.replace("\\\n", "")) if isinstance(app, str) else list(map(str, app))
        )
    except ValueError as error:
        raise InputError(expected("--app", "a command", f"{app!r} ({error})")) from None
    if isinstance(app, str) and (syntax := _SHELL_SYNTAX.search(_QUOTED.sub("_", app))):
        raise InputError(
            f"--app: no shell runs the command, so {syntax[0]} would reach the program as it is. "
            "Do without it, or quote it if that is what you want"
        )
    if any(MLGO_MARK in word for word in words):
        return OtherCommand(words, metric)
    for at, word in enumerate(words):
        name = PurePosixPath(word).name
        is_graph = re.fullmatch(r"benchmark_graph_[\w.-]+", name)
        if (is_graph or name == "ExecuteNetwork") and not ASSIGNMENT.match(word):
            if metric is not None:
                raise InputError(
                    f"--metric is for commands with {MLGO_MARK}: {name} tells its time"
                )
            return (GraphProgram if is_graph else ExecuteNetwork)(words, at)
    allowed = (
        "ExecuteNetwork, one of ACL's benchmark_graph_* programs, or a command with "
        f"{MLGO_MARK} and {TUNER_MARK} where the paths of the two files go"
    )
    raise InputError(expected("--app", allowed, repr(shlex.join(words))))
