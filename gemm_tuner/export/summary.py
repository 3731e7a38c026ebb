"""What an export did, for people and for programs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.operators import Decider
from gemm_tuner.acl.targets import UNASSIGNED
from gemm_tuner.acl.versions import AclVersion
from gemm_tuner.files.screen import WIDTH, Passage, clipped, fitted, wrapped
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.problem.experiment import Config, DataType, Layer


class Exported(NamedTuple):
    """One model and data type. Layers are counted once, however often the network runs them."""

    target: str
    data_type: DataType
    device: str
    measured_layers: int
    claimed_layers: int  # the file replaces ACL's choice with their winner
    tuner_layers: int  # the tuner CSV has their local size
    cores: int  # only a GPU with this many uses those rows

    def __str__(self) -> str:
        counts = f"{self.claimed_layers:,} of {self.measured_layers:,} layers"
        return f"{self.target} {self.data_type}: the file changes {counts} timed on {self.device}."


class Reason(StrEnum):
    """Why the file does or does not claim a layer."""

    CLAIMED = "the winner is better than ACL's own choice"
    NO_FASTER = "nothing beat ACL's own choice beyond noise"
    UNSETTLED = "too little was measured to tell"
    MMUL = "ACL runs its MMUL kernel, which no file configures"
    UNREACHABLE = "on this GPU ACL ignores the file for such layers, as for signed 8-bit on Midgard"
    SHARED_SHAPE = "another layer has the same shape, and no config is known to suit both"
    OVERRULED = "a later source has another answer for this shape"
    NO_ROOM = "the file is as large as ACL allows"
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
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    guide_path: Path | None  # LOADING.md. It takes another name where the user has such a file

    @property
    def mlgo_path(self) -> Path:
        return self.folder / MLGO_FILE

    @property
    def tuner_path(self) -> Path:
        return self.folder / TUNER_FILE

    @property
    def names(self) -> list[str]:
        """Of the files that users need."""
        return [MLGO_FILE, TUNER_FILE, *([self.guide_path.name] if self.guide_path else ())]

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
        passages = [Passage(wrapped(str(each), 2), 2) for each in self.exported]
        fates = Counter((each.decided_by is Decider.ACL, each.reason) for each in self.left_out)
        for (is_acls, reason), count in fates.most_common():
            fate = "left to ACL" if is_acls else "not changed"
            passages.append(Passage(f"{count:,} {fate}: {reason}.", 3))
        if self.was_merged:
            merged = "Other shapes keep the older file's answers. --replace starts afresh."
            passages.append(Passage(merged, 3))
        passages += (Passage(wrapped(f"Warning: {each}"), 1) for each in self.warnings)
        passages += (Passage(wrapped(f"Note: {each}"), 4) for each in self.notes)
        passages.append(Passage(wrote(self.names, self.folder)))
        if self.exported and all(each.target == UNASSIGNED for each in self.exported):
            passages.append(Passage("Next: tune on your Mali, or name it with --target."))
        elif self.guide_path:
            passages.append(Passage(f"Next: load the files as {self.guide_path.name} shows."))
        return fitted(passages)


def wrote(names: Sequence[str], folder: Path) -> str:
    place = clipped(str(folder), WIDTH - 3, keeps_end=True)
    listed = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
    return wrapped(f"Wrote {listed} in {place}")
