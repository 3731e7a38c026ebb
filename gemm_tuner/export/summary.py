"""What an export did, for people and for programs."""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.operators import Decider
from gemm_tuner.acl.versions import AclVersion
from gemm_tuner.export.load_lines import load_lines
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.problem.experiment import Config, DataType, Layer

_EXAMPLES = 5


class Exported(NamedTuple):
    """One model and data type. Layers are counted once, however often the network runs them."""

    target: str
    data_type: DataType
    device: str
    measured_layers: int
    claimed_layers: int  # the file replaces ACL's choice with their winner
    tuner_layers: int  # the tuner CSV has their local size
    cores: int  # only a GPU with this many uses those rows


class Reason(StrEnum):
    """Why the file does or does not claim a layer."""

    CLAIMED = "the winner is better than ACL's own choice"
    NO_FASTER = "nothing beat ACL's own choice beyond noise"
    UNSETTLED = "the search ended too early to tell"
    MMUL = "ACL runs its MMUL kernel, which no file configures"
    UNREACHABLE = "no file makes ACL run the winner here, as with signed 8-bit layers on Midgard"
    SHARED_SHAPE = "another layer has the same shape, and no leaf is known to suit both"
    OVERRULED = "a later source decides this shape"
    NO_ROOM = "the file has reached ACL's limit on nodes"
    ABSENT = "the folder's file does not hold its winner"


class ExportedLayer(NamedTuple):
    """What became of one measured layer."""

    target: str
    layer: Layer
    winner: Config  # clamped, like the next
    runs: Config | None  # what ACL runs with the file. None is MMUL
    decided_by: Decider  # an unclaimed layer may keep another source's answer
    reason: Reason


@dataclass(frozen=True, repr=False)
class ExportSummary:
    folder: Path
    files: tuple[Path, ...]
    acl_version: AclVersion
    cover: Cover
    was_merged: bool  # into an older file
    renamed: tuple[str, ...]  # the targets that ACL calls `5th Gen` until it is told otherwise
    exported: tuple[Exported, ...]
    layers: tuple[ExportedLayer, ...]
    stale_rows: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def mlgo_path(self) -> Path:
        return self.folder / MLGO_FILE

    @property
    def tuner_path(self) -> Path:
        return self.folder / TUNER_FILE

    @property
    def left_out(self) -> tuple[ExportedLayer, ...]:
        return tuple(each for each in self.layers if each.reason is not Reason.CLAIMED)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return (
            f"<ExportSummary: {len(self.layers) - len(self.left_out):,} layers in {self.mlgo_path}>"
        )

    def __str__(self) -> str:
        lines = [f"Exported for ACL {self.acl_version} with --cover {self.cover}:"]
        lines += (
            f"  {each.target} {each.data_type} ({each.device}): the file replaces ACL's choice "
            f"for {each.claimed_layers} of {each.measured_layers} measured layers; "
            f"{TUNER_FILE} covers {each.tuner_layers}"
            + (f" on a {each.cores}-core GPU" if each.tuner_layers else "")
            for each in self.exported
        )
        if self.was_merged:
            lines.append("  Other shapes keep the older file's answers; --replace starts afresh.")
        groups = defaultdict(list)
        for each in self.left_out:
            fate = "Left to ACL" if each.decided_by is Decider.ACL else "Not changed"
            groups[fate, each.target, each.reason].append(each.layer)
        for (fate, target, reason), layers in groups.items():
            lines.append(f"{fate} for {target} ({len(layers)}): {reason}")
            lines += (f"  {x.shape} {x.data_type} {x.variant}".rstrip() for x in layers[:_EXAMPLES])
            if len(layers) > _EXAMPLES:
                lines.append(f"  and {len(layers) - _EXAMPLES} more")
        if self.stale_rows:
            lines.append("Stale tuner rows, whose kernels ACL no longer launches (harmless):")
            lines += (f"  {key}" for key in self.stale_rows)
        lines += (f"Note: {note}" for note in self.notes)
        lines += ("Wrote:", *(f"  {path}" for path in self.files))
        return "\n".join([*lines, "", *load_lines(self.folder, self.renamed)])
