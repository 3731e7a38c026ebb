"""The four JSON tables that Arm's GemmTuner.py writes. People read them; ACL does not."""

import json
from collections.abc import Mapping

from gemm_tuner.heuristic.model import Contender, Heuristic
from gemm_tuner.problem.experiment import CONFIG_FIELDS, FAMILIES, DataType, Strategy

_NAMES = {each: family.acl.table for each, family in FAMILIES.items() if family.acl.table}


def arm_tables(heuristics: Mapping[DataType, Heuristic]) -> dict[str, str]:
    """Each table's file name and text."""
    fastest: dict[str, str] = {}
    configs: dict[Strategy, dict[str, list[dict[str, str]]]] = {strategy: {} for strategy in _NAMES}
    for data_type, heuristic in heuristics.items():
        for ties in heuristic.near_ties:
            key = f"{ties.shape},{data_type}"
            for contender in ties.contenders:  # the fastest first
                if (strategy := contender.config.strategy) in _NAMES:
                    fastest.setdefault(key, _NAMES[strategy])
                    configs[strategy].setdefault(key, []).append(_entry(contender))
    tables = {
        "gemm_type_selection.json": fastest,
        **{f"gemm_config_{name.lower()}.json": configs[each] for each, name in _NAMES.items()},
    }
    return {name: json.dumps(table) + "\n" for name, table in tables.items()}


def _entry(contender: Contender) -> dict[str, str]:
    config = contender.config
    fields = zip(CONFIG_FIELDS[config.strategy], config.fields, strict=True)
    return {
        "GEMMConfig": ",".join(str(n if name.endswith("0") else bool(n)) for name, n in fields),
        "OpenCL_Timer_ms_reshape": _milliseconds(contender.reshape_us),
        "OpenCL_Timer_ms_kernel": _milliseconds(contender.kernel_us),
    }


def _milliseconds(time_us: float) -> str:
    return f"{time_us / 1000:.9f}".rstrip("0").rstrip(".")
