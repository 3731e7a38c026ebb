"""The configs that a user gives `tune` to try, instead of the shipped ones."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path

from gemm_tuner.inputs.configs import read_any_configs
from gemm_tuner.problem.experiment import Config, DataType
from gemm_tuner.problem.rules import invalid_reason

log = logging.getLogger(__name__)

ConfigSource = str | PathLike[str] | Config
Configs = Mapping[DataType, Sequence[Config]]


def read_given_configs(
    sources: ConfigSource | Iterable[ConfigSource], data_types: Iterable[DataType]
) -> Configs:
    listed = [sources] if isinstance(sources, str | PathLike | Config) else list(sources)
    found: dict[DataType, list[Config]] = {data_type: [] for data_type in data_types}
    for data_type, configs in found.items():
        for source in listed:
            if isinstance(source, Config):
                configs.append(source.normalised())
            else:
                configs += read_any_configs(Path(source), data_type)
        if invalid := [c for c in configs if invalid_reason(c, data_type)]:
            log.warning(
                "ACL refuses %d of the configs for %s, such as %s: %s",
                *(len(invalid), data_type, invalid[0], invalid_reason(invalid[0], data_type)),
            )
    return found
