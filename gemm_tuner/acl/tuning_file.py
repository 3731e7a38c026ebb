"""A .mlgo file on disk, and what it makes ACL run."""

import logging
from collections.abc import Sequence
from pathlib import Path

from gemm_tuner.acl.mlgo.ask import ask
from gemm_tuner.acl.mlgo.parse import read_mlgo
from gemm_tuner.acl.operators import NATIVE, Decision, decision
from gemm_tuner.acl.targets import (
    FIFTH_GEN,
    UNASSIGNED,
    Gpu,
    GpuChoice,
    device_target,
    is_mali,
    stand_in,
    stand_in_among,
)
from gemm_tuner.acl.versions import AclVersion
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Config, Layer

log = logging.getLogger(__name__)


class TuningFile:
    def __init__(self, path: str | Path) -> None:
        self.path, self.trees = path, read_mlgo(path)
        self.targets = sorted({key.target for key in self.trees})
        real = [name for name in self.targets if name != UNASSIGNED] or self.targets
        self.sole_target = real[0] if len(real) == 1 else None

    def target_named(self, given: str | None, version: AclVersion) -> str:
        """The name to look up: the given one or the given device's, or else the only one."""
        if not given:
            if not self.sole_target:
                allowed = self.targets or "a GPU's name"
                raise InputError(expected(f"--target for {self.path}", allowed, "none"))
            return self.sole_target
        spelt = device_target(given, version) or given.strip().lower()
        name = given if given in (*self.targets, FIFTH_GEN) else spelt
        if name == FIFTH_GEN:
            name = self._stand_in(given, version) or name
        if name not in self.targets:
            held = ", ".join(self.targets) or "none"
            log.warning("%s has nothing for the GPU %r. Its GPUs: %s", self.path, name, held)
        return name

    def _stand_in(self, given: str, version: AclVersion) -> str | None:
        own = (
            stand_in_among(self.targets) if given == FIFTH_GEN else stand_in(given.upper(), version)
        )
        if own not in self.targets:
            return None
        log.warning("ACL calls this GPU %r. Assuming that set_target renames it %r", FIFTH_GEN, own)
        return own

    def gpu_for(self, device: Device, choice: GpuChoice) -> Gpu:
        """For a device that is no Mali, the file's one GPU stands in."""
        named = choice.resolve(device).target if is_mali(device) else choice.target
        return Gpu(self.target_named(named, choice.version), choice.version, device)

    def decisions(self, layers: Sequence[Layer], gpu: Gpu) -> list[Decision]:
        answers = ask(self.trees, [gpu.target] * len(layers), layers)
        return [decision(*pair, gpu) for pair in zip(answers, layers, strict=True)]

    def leaves(self, layers: Sequence[Layer], gpu: Gpu) -> list[Config | None]:
        """Each layer's config before clamping; None where ACL decides or fails."""
        leaves = []
        answers = ask(self.trees, [gpu.target] * len(layers), layers)
        for own, layer in zip(answers, layers, strict=True):
            config = decision(own, layer, gpu).config
            is_clamped = config and config.strategy is not NATIVE
            leaves.append(own.config(config.strategy) if config and is_clamped else config)
        return leaves
