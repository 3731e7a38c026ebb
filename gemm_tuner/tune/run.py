"""The main job: search, train, export and report."""

import logging
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

from msgspec import structs

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.tuner_csv import is_tuner_csv
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.inputs.given_configs import ConfigSource, read_given_configs
from gemm_tuner.inputs.layers import Inputs, LayerSource, listed_sources
from gemm_tuner.inputs.models.dims import Dims
from gemm_tuner.inputs.models.options import ModelOptions, Samples
from gemm_tuner.journal.effort import Stop
from gemm_tuner.journal.file import JOURNAL_NAME
from gemm_tuner.measure.outlook import OUTLOOK
from gemm_tuner.measure.session import DEFAULT_CHOICE, DEFAULT_TIMING, open_sessions
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.measurement import Timing
from gemm_tuner.program.limits import DEFAULT_TIMEOUT_S
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.search.budget import Budget
from gemm_tuner.tune.folder import require_own_files
from gemm_tuner.tune.steps import timed

if TYPE_CHECKING:
    from gemm_tuner.results.sources import Sources
    from gemm_tuner.tune.priors import PriorSources
    from gemm_tuner.tune.tuning import Tuning

log = logging.getLogger(__name__)


def tune(
    shapes: LayerSource | Iterable[LayerSource] = (),
    folder: str | Path = "out",
    *,
    app: str | Sequence[str] | None = None,
    metric: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    data_type: DataType | str | None = None,
    dims: Dims | None = None,
    matmul: bool = False,
    fast_math: bool = False,
    inputs: Samples | None = None,
    configs: ConfigSource | Iterable[ConfigSource] | None = None,
    budget: str | None = None,
    prior: "Sources" = (),
    cold: bool = False,
    seed: int = 0,
    target: str | None = None,
    acl_version: str | None = None,
    cover: Cover | str = Cover.MEASURED,
    replace: bool = False,
    choice: RunnerChoice = DEFAULT_CHOICE,
    timing: Timing = DEFAULT_TIMING,
    retry_failed: bool = False,
) -> "Tuning":
    """Finds each layer's best config, and writes ACL's files, the model and the report.

    `shapes` is whatever `read_layers` takes. `configs` are files or `Config`s to try instead of the
    shipped ones. `budget` is a time (`10m`) or a share of the experiments (`5%`). `choice` says
    where to measure. After Ctrl-C the files hold what is known, and the result is `interrupted`.
    Calling again with the same folder carries on, and adds to its files. With `replace` they hold
    these layers alone.

    `prior` is earlier results, `.mlgo` files or models, which guide the search. So does what
    earlier runs learned on this GPU, unless `cold`.

    `app` is a program, as `verify` takes it with `metric` and `timeout_s`. Its layers are tuned,
    the finals run inside it, and the files are written only if it is no slower with them.
    """
    started, job, priors = time.monotonic(), None, None
    folder, cover, limit = Path(folder), Cover(cover), Budget.parse(budget)
    choice = structs.replace(
        choice, target=target or choice.target, acl_version=acl_version or choice.acl_version
    )
    sources = listed_sources(shapes)
    require_own_files(folder, replace)
    choice = structs.replace(choice, builds_early=not (folder / JOURNAL_NAME).exists())
    read_priors = partial(_priors, prior, cold, None if replace else folder / MLGO_FILE)
    if app is not None:
        from gemm_tuner.tune.app import AppJob, program_for

        if data_type and not sources:
            raise InputError("-d is for -g: a program's own options choose its data type")
        priors = read_priors()  # a fault in them must not wait for the program
        job = AppJob(program_for(app, choice, metric, timeout_s), folder, choice.gpu, dims)
        choice = structs.replace(choice, target=choice.target or job.target)
        started, sources, dims = time.monotonic(), job.sources(sources), dims if sources else None
    elif metric is not None:
        raise InputError("--metric needs --app")
    given = Inputs(sources, ModelOptions.of(data_type, dims, matmul, fast_math, inputs))
    choice = structs.replace(choice, data_types=given.data_types)
    wanted = None if configs is None else read_given_configs(configs, choice.data_types)
    tuner_csvs = _tuner_csvs(sources)

    # NumPy, SciPy and pandas take as long to import as a device takes to open.
    Thread(target=import_module, args=("gemm_tuner.tune.output",), daemon=True).start()
    with ExitStack() as stack, ThreadPoolExecutor(1) as background:
        with timed("Opening the devices"):
            opening = open_sessions(folder, choice, timing, retry_failed=retry_failed)
            sessions = stack.enter_context(opening)
        with timed("Loading libraries"):
            from gemm_tuner.tune.device import DeviceSearch
            from gemm_tuner.tune.output import Output, has_one_file

        priors = priors or read_priors()
        is_one = has_one_file(sessions, choice.gpu)
        searches = [DeviceSearch(x, choice.gpu, given, wanted, limit, priors) for x in sessions]
        afresh = [x for search in searches for x in search.networks.layers] if replace else None
        output = Output(folder, choice.gpu, cover, tuner_csvs, is_one, afresh)
        searched = []
        OUTLOOK.begin_searches()
        for number, search in enumerate(searches):
            with OUTLOOK.part(number, len(searches)):
                searched.append(search.run(limit.part(started, len(searches) - number), seed))
            if is_interrupted := searched[-1].effort.stop is Stop.INTERRUPTED:
                break
        OUTLOOK.end_searches()
        if job:
            searched = [job.enter_finalists(searched[0], looks_around=not (configs or budget))]
            stack.close()  # the program gets the device to itself
            return job.finish(searched[0], output)
        closing = background.submit(stack.pop_all().close)  # drivers take long to let go
        if not is_interrupted:
            with suppress(KeyboardInterrupt):
                tuning = output.write(searched, is_hurried=False)
                closing.result()
                return tuning
        return output.write(searched, is_hurried=True)


def _priors(sources: "Sources", is_cold: bool, older: Path | None) -> "PriorSources":
    from gemm_tuner.tune.priors import PriorSources  # pandas is slow to import

    return PriorSources(sources, is_cold, older)


def _tuner_csvs(sources: list[Any]) -> list[Path]:
    files = (Path(each) for each in sources if isinstance(each, str | PathLike))
    paths = [path for path in files if path.is_file() and is_tuner_csv(path)]
    for path in paths:
        if path.name == TUNER_FILE and path.with_name(MLGO_FILE).exists():
            log.warning(
                "%s may hold the configs of the %s beside it, and not ACL's own. For a true gain, "
                "give a CSV that ACL wrote with no tuning file loaded",
                *(path, MLGO_FILE),
            )
    return paths
