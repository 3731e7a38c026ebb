"""What ACL's GEMM operators do with the answers of a .mlgo file."""

from enum import StrEnum
from functools import cache
from typing import NamedTuple

from gemm_tuner.acl.defaults import default_config, default_config_of, default_strategy, runs_mmul
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.problem.experiment import Config, DataType, Layer, Strategy, Variant
from gemm_tuner.problem.rules import clamp, image_reason, invalid_reason

NATIVE, RHS_ONLY, RESHAPED = Strategy.NATIVE, Strategy.RESHAPED_RHS_ONLY, Strategy.RESHAPED

# Leaves that fail ACL's validation, so that it takes its own config. Float native reads the
# rhs-only one as 1×1×1, which is also what it runs with no file.
DECLINED = {
    NATIVE: Config.from_fields(NATIVE, 9, 1, 1),
    RHS_ONLY: Config.from_fields(RHS_ONLY, 1, 1, 1, 1, 0, 1, 0),
    RESHAPED: Config.from_fields(RESHAPED, 1, 1, 1, 1, 1, 0, 0, 1, 0),
}


class Answers(NamedTuple):
    """What the four trees of one GPU and data type say of one shape. None is no answer."""

    strategy: Strategy | None = None
    native: Config | None = None
    reshaped_rhs_only: Config | None = None
    reshaped: Config | None = None

    def config(self, strategy: Strategy) -> Config | None:
        config: Config | None = getattr(self, strategy)
        return config

    def completed(self, data_type: DataType) -> "Answers":
        """With a declining leaf, which ACL treats alike, in place of no answer."""
        pairs = zip(self, declining(data_type), strict=True)
        return Answers._make(own or declined for own, declined in pairs)


class Decider(StrEnum):
    FILE = "file"
    ACL = "acl"
    ERROR = "error"  # the file's answer makes the operator fail


class Decision(NamedTuple):
    decided_by: Decider
    config: Config | None = None  # clamped; `decision` gives one only where the file decides
    strategy: Strategy | None = None  # None for MMUL
    note: str = ""


def ignored_strategy(data_type: DataType) -> Strategy:
    """The type leaf that ACL passes over, which therefore means "ACL decides"."""
    return NATIVE if data_type.is_float else RESHAPED


@cache
def declining(data_type: DataType) -> Answers:
    """The answers that leave a shape to ACL."""
    return Answers(ignored_strategy(data_type), *DECLINED.values())


def obeys(config: Config, data_type: DataType, variant: Variant) -> bool:
    """Whether the right file makes ACL run this config for such a layer, at the cost we time.

    A file can force rhs-only on an 8-bit layer whose RHS changes, but each run then pays for a
    reshape that we do not time.
    """
    if not config.family.acl.mlgo or invalid_reason(config, data_type):
        return False
    if not variant.constant_rhs:
        return config.strategy is NATIVE
    if variant.signed and not data_type.is_float:
        return config.strategy is RHS_ONLY
    return config.strategy is not ignored_strategy(data_type)


def acls_choice(layer: Layer, gpu: Gpu) -> Config | None:
    """What ACL runs with no file: as its tuner CSV records, else by its tables. None is MMUL."""
    return recorded_choice(layer, gpu) or default_config(layer, gpu)


def recorded_choice(layer: Layer, gpu: Gpu) -> Config | None:
    """The layer's own `default_config`, unless its tuner key shows that it is another GPU's."""
    is_ours = not layer.tuner_key or gpu.made(layer.tuner_key)
    return layer.default_config if is_ours else None


def _acls_strategy(layer: Layer, gpu: Gpu) -> Strategy | None:
    recorded = recorded_choice(layer, gpu)
    return recorded.strategy if recorded else default_strategy(layer, gpu)


def _asks_type(layer: Layer) -> bool:
    return layer.variant.constant_rhs if layer.data_type.is_float else not layer.variant.signed


def _forced_strategy(answers: Answers, layer: Layer) -> Strategy | None:
    is_obeyed = _asks_type(layer) and answers.strategy is not ignored_strategy(layer.data_type)
    return answers.strategy if is_obeyed else None


def _config_tree(strategy: Strategy, layer: Layer) -> Strategy:
    return RHS_ONLY if strategy is NATIVE and layer.data_type.is_float else strategy


def deciding_trees(answers: Answers, layer: Layer, gpu: Gpu) -> set[Strategy | None]:
    """The strategy whose config tree ACL reads for a layer, and None for the type tree."""
    strategy = _forced_strategy(answers, layer) or _acls_strategy(layer, gpu)
    configs = [_config_tree(strategy, layer)] if strategy else []
    return {None, *configs} if _asks_type(layer) else {*configs}


def decision(answers: Answers, layer: Layer, gpu: Gpu) -> Decision:
    """Whether ACL takes a layer's config from the file."""
    forced = _forced_strategy(answers, layer)
    if forced is RHS_ONLY and runs_mmul(layer, gpu):
        return Decision(
            Decider.ERROR,
            None,
            forced,
            "ACL's validate() fails: the file gives a config to a layer that takes the MMUL kernel",
        )
    if strategy := forced or _acls_strategy(layer, gpu):
        return _configure(strategy, answers, layer, gpu)
    return Decision(Decider.ACL, note="ACL runs its MMUL kernel, which reads no config")


def failure(answers: Answers, layer: Layer, gpu: Gpu) -> str:
    """Why these answers make ACL fail, on any GPU of that name. Empty if they do not."""
    result = decision(answers, layer, Gpu(gpu.target, gpu.version))
    return result.note if result.decided_by is Decider.ERROR else ""


def config_that_runs(result: Decision, layer: Layer, gpu: Gpu) -> Config | None:
    """The file's config, or else ACL's own. None for MMUL, and where the operator fails."""
    if result.decided_by is not Decider.ACL or not result.strategy:
        return result.config
    recorded = recorded_choice(layer, gpu)
    if recorded and recorded.strategy is result.strategy:
        return recorded
    return default_config_of(result.strategy, layer, gpu)


def _configure(strategy: Strategy, answers: Answers, layer: Layer, gpu: Gpu) -> Decision:
    float_native = strategy is NATIVE and layer.data_type.is_float
    leaf = answers.config(_config_tree(strategy, layer))
    if leaf is None or leaf == DECLINED[leaf.strategy]:
        return Decision(Decider.ACL, strategy=strategy)
    if 0 in (leaf.m0, leaf.n0) or (leaf.strategy is RESHAPED and not leaf.v0):
        return Decision(Decider.ERROR, None, strategy, "m0, n0 and v0 must not be 0")
    if float_native:
        return _float_native(leaf, layer)
    config = clamp(leaf, layer.shape)
    if _lacks_kernel(config, layer.data_type):
        return Decision(Decider.ERROR, None, strategy, f"no kernel exists for {config}")
    refusal = invalid_reason(config, layer.data_type)
    if not refusal and config.export_image and gpu.device and gpu.device.image_max_width:
        refusal = image_reason(layer.run_with(config), gpu.device)
    if refusal:
        return Decision(Decider.ACL, None, strategy, f"ACL refuses {config}: {refusal}")
    return Decision(Decider.FILE, config, strategy)


def _float_native(leaf: Config, layer: Layer) -> Decision:
    """Float native takes the block sizes of the rhs-only leaf, and has no fallback."""
    config = Config(NATIVE, leaf.m0, leaf.n0, leaf.k0)
    if leaf.export_image:
        return Decision(
            Decider.ERROR,
            None,
            NATIVE,
            "ACL's validate() fails: the layer runs native, and its config needs cl_image",
        )
    if reason := invalid_reason(config, layer.data_type):
        return Decision(Decider.ERROR, None, NATIVE, f"native has no fallback: {reason}")
    return Decision(Decider.FILE, config, NATIVE)


def _lacks_kernel(config: Config, data_type: DataType) -> bool:
    """Whether the config slips through a hole in ACL's validation, and then cannot be built."""
    mended = config
    if config.strategy is NATIVE:
        if config.n0 > 16 and config.n0.bit_count() == 1:
            mended = mended._replace(n0=16)
    elif config.strategy is RESHAPED or not data_type.is_float:
        if config.k0 == 1 and not config.transpose_rhs:
            mended = mended._replace(k0=4)
        if config.strategy is RHS_ONLY:
            mended = mended._replace(transpose_rhs=1)
        elif config.n0 == 1:
            mended = mended._replace(n0=4)
    return mended != config and not invalid_reason(mended, data_type)
