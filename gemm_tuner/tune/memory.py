"""What `tune` has learned on each GPU, in the user's cache. Any driver's lessons serve the next."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from gemm_tuner.files.writing import replace_file
from gemm_tuner.problem.experiment import layer_key
from gemm_tuner.problem.measurement import Setup
from gemm_tuner.runners.opencl.cache import cache_home
from gemm_tuner.runners.opencl.source import digest
from gemm_tuner.search.prior import Lesson

MOST_LESSONS, MOST_CONFIGS = 600, 32  # under a megabyte
WINNERS_A_LAYER = 2


def recall(setup: Setup) -> list[Lesson]:
    """The newest first. A damaged file is as good as none."""
    try:
        lessons = msgspec.msgpack.decode(_path(setup).read_bytes(), type=list[Lesson])
    except (OSError, msgspec.DecodeError):
        return []
    return [each for each in lessons if each.is_sound]


def remember(setup: Setup, lessons: Iterable[Lesson]) -> None:
    """Losing them costs only time, so a full disk is no error."""
    kept, winners = dict[object, Lesson](), Counter[object]()
    for lesson in (*lessons, *recall(setup)):
        layer, winner = layer_key(lesson.layer), lesson.configs[0]
        if (layer, winner) not in kept and winners[layer] < WINNERS_A_LAYER:
            kept[layer, winner] = lesson
            winners[layer] += 1
    newest = [each.shortened(MOST_CONFIGS) for each in [*kept.values()][:MOST_LESSONS]]
    with suppress(OSError):
        _path(setup).parent.mkdir(parents=True, exist_ok=True)
        replace_file(_path(setup), msgspec.msgpack.encode(newest))


def _path(setup: Setup) -> Path:
    gpu = setup.runner, setup.device.name, setup.device.compute_units
    return cache_home() / "gemm-tuner" / "lessons" / f"{digest(gpu)}.msgpack"
