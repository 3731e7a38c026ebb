"""What ACL runs for a layer where no .mlgo file tells it otherwise."""

from gemm_tuner.acl.defaults.choice import (
    default_config,
    default_config_of,
    default_strategy,
    runs_mmul,
    sole_strategy,
)

__all__ = [
    "default_config",
    "default_config_of",
    "default_strategy",
    "runs_mmul",
    "sole_strategy",
]
