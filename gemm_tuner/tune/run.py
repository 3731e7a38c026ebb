"""The main job: search, train, export and report."""

import logging
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from importlib import import_module
from math import inf
from os import PathLike
from pathlib import Path
from threading import Thread
from typing import Any

from msgspec import structs
from threadpoolctl import threadpool_limits

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.tuner_csv import is_tuner_csv
from gemm_tuner.export.stored import older_files
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.inputs.layers import Inputs, LayerSource, listed_sources
from gemm_tuner.inputs.models.dims import Dims
from gemm_tuner.inputs.models.options import ModelOptions, Samples
from gemm_tuner.measure.session import DEFAULT_CHOICE, DEFAULT_TIMING, Session, open_sessions
from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.measurement import Timing
from gemm_tuner.runners.base import RunnerLost
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.search.budget import Budget
from gemm_tuner.search.candidates import ConfigSource, candidates_on, read_candidates
from gemm_tuner.search.effort import Effort, Stop
from gemm_tuner.search.measurer import Measurer
from gemm_tuner.search.space import Space
from gemm_tuner.tune.folder import require_own_files, tell_of_other_layers
from gemm_tuner.tune.output import Output, Searched, timed
from gemm_tuner.tune.summary import Tuning

log = logging.getLogger(__name__)

# A CPU is slow and noisy, and no Mali uses its files, so by default it gets only this long.
CPU_LIMIT_S = 60.0


def tune(
    shapes: LayerSource | Iterable[LayerSource],
    folder: str | Path = "out",
    *,
    data_type: DataType | str | None = None,
    dims: Dims | None = None,
    matmul: bool = False,
    fast_math: bool = False,
    inputs: Samples | None = None,
    configs: ConfigSource | Iterable[ConfigSource] | None = None,
    budget: str | None = None,
    seed: int = 0,
    target: str | None = None,
    acl_version: str | None = None,
    cover: Cover | str = Cover.MEASURED,
    replace: bool = False,
    choice: RunnerChoice = DEFAULT_CHOICE,
    timing: Timing = DEFAULT_TIMING,
    retry_failed: bool = False,
) -> Tuning:
    """Finds each layer's best config, and writes ACL's files, the model and the report.

    `shapes` is whatever `read_layers` takes. `configs` are files or `Config`s to try instead of the
    shipped ones. `budget` is a time (`10m`) or a share of the experiments (`5%`). `choice` says
    where to measure. After Ctrl-C the files hold what is known, and the result is `interrupted`.
    Calling again with the same folder carries on, and adds to its files. With `replace` they hold
    these layers alone.
    """
    folder, cover, limit = Path(folder), Cover(cover), Budget.parse(budget)
    choice = structs.replace(
        choice, target=target or choice.target, acl_version=acl_version or choice.acl_version
    )
    sources = listed_sources(shapes)
    given = Inputs(sources, ModelOptions.of(data_type, dims, matmul, fast_math, inputs))
    choice = structs.replace(choice, data_types=given.data_types)
    wanted = None if configs is None else read_candidates(configs, choice.data_types)
    tuner_csvs = _tuner_csvs(sources)
    require_own_files(folder)
    older_files(folder, replace)  # a damaged one is refused before the search

    # scikit-learn takes a second to import, and so does a device to open.
    Thread(target=import_module, args=("gemm_tuner.search.run",), daemon=True).start()
    with ExitStack() as stack:
        with timed("Opening the devices"):
            opening = open_sessions(folder, choice, timing, retry_failed=retry_failed)
            sessions = stack.enter_context(opening)
        gpus = [choice.gpu.resolve(session.setup.device) for session in sessions]
        has_one_file = len({gpu.target for gpu in gpus}) == len(gpus)
        networks = [given.on(gpu, tells_reach=True) for gpu in gpus]
        spaces = [
            candidates_on(session, gpu, each.layers, wanted)
            for session, gpu, each in zip(sessions, gpus, networks, strict=True)
        ]
        if limit.seconds:
            limit = Budget(seconds=limit.seconds / len(sessions))
        searched: list[Searched] = []
        for session, space, each in zip(sessions, spaces, networks, strict=True):
            session.note_layers(*each)
            searched.append(_search(session, space, limit, seed))
            if searched[-1].effort.stop is Stop.INTERRUPTED:
                break
        with timed("Closing the devices"):
            stack.close()

    layers = [layer for each in networks for layer in each.layers]
    output = Output(
        folder, choice.gpu, cover, tuner_csvs, has_one_file, layers if replace else None
    )
    if searched[-1].effort.stop is not Stop.INTERRUPTED:
        with suppress(KeyboardInterrupt):
            return output.write(searched, is_hurried=False)
    return output.write(searched, is_hurried=True)


def _tuner_csvs(sources: list[Any]) -> list[Path]:
    files = (Path(each) for each in sources if isinstance(each, str | PathLike))
    paths = [path for path in files if path.is_file() and is_tuner_csv(path)]
    for path in paths:
        if path.name == TUNER_FILE and path.with_name(MLGO_FILE).exists():
            log.warning(
                "%s lies beside a %s, so what is called ACL's defaults below may be that file's "
                "configs. Give a CSV that ACL wrote with no tuning file loaded",
                *(path, MLGO_FILE),
            )
    return paths


def _search(session: Session, space: Space, budget: Budget, seed: int) -> Searched:
    started, setup = time.monotonic(), session.setup
    log.info("Tuning %d layers on %s", len(space.layers), setup.device.name)
    tell_of_other_layers(session, space)
    limit_s, is_live = inf, session.runner.capabilities.repeats
    if budget == Budget() and not setup.device.is_gpu and is_live:
        limit_s = CPU_LIMIT_S
        log.info("This is no GPU, so the search ends within %d s; --budget sets more", limit_s)
    measurer, search = Measurer(session, space), None
    try:
        from gemm_tuner.search.run import Search

        # The matrices are small, so the search's own threads do better than BLAS's.
        with threadpool_limits(1):
            search = Search(measurer, budget, seed, limit_s)
            stop = search.run()
    except KeyboardInterrupt:
        stop = Stop.INTERRUPTED
    except RunnerLost as error:
        log.warning("%s", error)
        stop = Stop.LOST
    measurer.catch_up()
    measured, seconds = int(measurer.known.tried.sum()), time.monotonic() - started
    gain_left = search.gain_left if search else None
    return Searched(session, Effort(len(space), measured, seconds, stop, gain_left, is_live))
