"""What an export did, for people and for programs."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.versions import AclVersion
from gemm_tuner.export.load_lines import load_lines
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.problem.experiment import DataType, Experiment

_EXAMPLES = 5


class Exported(NamedTuple):
    """One GPU and data type. Layers are counted once, however often the network runs them."""

    target: str
    data_type: DataType
    device: str
    measured_layers: int
    obeyed_layers: int  # ACL runs their winner
    tuner_layers: int  # the tuner CSV has their local size
    cores: int  # only a GPU with this many uses those rows


class NotExported(NamedTuple):
    target: str
    experiment: Experiment
    reason: str


@dataclass(frozen=True, repr=False)
class ExportSummary:
    folder: Path
    files: tuple[Path, ...]
    acl_version: AclVersion
    cover: Cover
    exported: tuple[Exported, ...]
    left_out: tuple[NotExported, ...]
    stale_rows: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def mlgo_path(self) -> Path:
        return self.folder / MLGO_FILE

    @property
    def tuner_path(self) -> Path:
        return self.folder / TUNER_FILE

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        obeyed = sum(each.obeyed_layers for each in self.exported)
        return f"<ExportSummary: {obeyed:,} layers in {self.mlgo_path}>"

    def __str__(self) -> str:
        lines = [f"Exported for ACL {self.acl_version} with --cover {self.cover}:"]
        lines += (
            f"  {each.target} {each.data_type} ({each.device}): the file gives the winner to "
            f"{each.obeyed_layers} of {each.measured_layers} measured layers; "
            f"{TUNER_FILE} covers {each.tuner_layers}"
            + (f" on a {each.cores}-core GPU" if each.tuner_layers else "")
            for each in self.exported
        )
        reasons = defaultdict(list)
        for target, experiment, reason in self.left_out:
            reasons[target, reason].append(str(experiment))
        for (target, reason), experiments in reasons.items():
            lines.append(f"Not exported for {target} ({len(experiments)}): {reason}")
            lines += (f"  {experiment}" for experiment in experiments[:_EXAMPLES])
            if len(experiments) > _EXAMPLES:
                lines.append(f"  and {len(experiments) - _EXAMPLES} more")
        if self.stale_rows:
            lines.append("Stale tuner rows, whose kernels ACL no longer launches (harmless):")
            lines += (f"  {key}" for key in self.stale_rows)
        lines += (f"Note: {note}" for note in self.notes)
        lines += ("Wrote:", *(f"  {path}" for path in self.files))
        return "\n".join([*lines, "", *load_lines(self.folder)])
