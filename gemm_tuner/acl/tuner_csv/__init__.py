"""The CSV in which ACL's tuner keeps each kernel's local size."""

from gemm_tuner.acl.tuner_csv.layers import read_tuner_layers
from gemm_tuner.acl.tuner_csv.table import is_tuner_csv

__all__ = ["is_tuner_csv", "read_tuner_layers"]
