"""Whether a program's ACL took a .mlgo file, judged by the keys that its tuner then wrote."""

import tempfile
from pathlib import Path

from gemm_tuner.acl.launches.layers import launched_batch
from gemm_tuner.acl.launches.times import Inference
from gemm_tuner.acl.mlgo.parse import read_mlgo
from gemm_tuner.acl.tuner_csv.layers import interpret_keys
from gemm_tuner.acl.tuner_csv.table import TunerTable
from gemm_tuner.export.confirm import LayerVerdict, confirm
from gemm_tuner.inputs.models.dims import BATCH, Dims
from gemm_tuner.journal.program_runs import Uptake


def judge_uptake(
    mlgo: bytes, launched: TunerTable, inference: Inference, dims: Dims | None, version: str | None
) -> tuple[Uptake, str]:
    """With the reason. `launched` must hold no GEMM key of another run."""
    if not launched.rows:
        return Uptake.UNKNOWN, "the program wrote no tuner CSV"
    if not (targets := {each.target for each in interpret_keys(launched.rows)}):
        return Uptake.UNUSED, "the program launches no GEMM that a file configures"
    if inference.kernels:
        dims = {BATCH: [launched_batch(launched, inference)]}
    with tempfile.TemporaryDirectory() as folder:
        mlgo_path, tuner_path = Path(folder, "file.mlgo"), Path(folder, "launched.csv")
        mlgo_path.write_bytes(mlgo)
        tuner_path.write_text(str(launched), "utf-8")
        confirmation = confirm(mlgo_path, tuner_path, dims=dims, acl_version=version)
        is_served = not targets.isdisjoint(key.target for key in read_mlgo(mlgo_path))
    verdicts = set(confirmation.layers["verdict"])
    if not is_served or LayerVerdict.IGNORED in verdicts:
        return Uptake.IGNORED, confirmation.problem
    return Uptake.TAKEN if LayerVerdict.TAKEN in verdicts else Uptake.UNUSED, str(confirmation)
