"""What `tune` has learned on each GPU, in the user's cache. Any driver's lessons serve the next."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from gemm_tuner.files.writing import replace_unsynced
from gemm_tuner.problem.experiment import layer_key
from gemm_tuner.problem.measurement import Setup
from gemm_tuner.problem.rules import invalid_reason
from gemm_tuner.runners.opencl.cache import FOLDER_NAME, cache_home
from gemm_tuner.runners.opencl.source import digest
from gemm_tuner.search.prior import Lesson

MOST_LESSONS, MOST_CONFIGS = 600, 32  # under a megabyte
WINNERS_A_LAYER = 2
MOST_BEHIND = 50  # in log time, which only damage reaches


def recall(setup: Setup) -> list[Lesson]:
    """The newest first. A damaged file is as good as none."""
    try:
        lessons = msgspec.msgpack.decode(_path(setup).read_bytes(), type=list[Lesson])
    except (OSError, msgspec.DecodeError):
        return []
    return [each for each in lessons if _is_sound(each)]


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
        replace_unsynced(_path(setup), msgspec.msgpack.encode(newest))


def _is_sound(lesson: Lesson) -> bool:
    """A damaged file may still decode."""
    is_whole = len(lesson.configs) == len(lesson.behind) > 0 and min(lesson.shape) > 0
    is_valid = not any(invalid_reason(config, lesson.data_type) for config in lesson.configs)
    return is_whole and is_valid and all(0 <= each < MOST_BEHIND for each in lesson.behind)


def _path(setup: Setup) -> Path:
    gpu = setup.runner, setup.device.name, setup.device.compute_units
    return cache_home() / FOLDER_NAME / "lessons" / f"{digest(gpu)}.msgpack"
