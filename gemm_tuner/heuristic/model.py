"""What `train` learns, and its file, MODEL.json."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from gemm_tuner.acl.features import FEATURES
from gemm_tuner.files.text_files import read_limited
from gemm_tuner.files.writing import replace_file
from gemm_tuner.heuristic.tree import Branch, Tree
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import (
    PLAIN,
    Config,
    DataType,
    Layer,
    Shape,
    Variant,
)
from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.problem.measurement import Setup, Timing
from gemm_tuner.problem.rules import clamp, invalid_reason

FORMAT = "gemm-tuner model"
VERSION = 2  # 1 lacks the winners' evidence, whose defaults describe it
MAX_FILE_BYTES = 256 << 20
MAX_TREE_DEPTH = 64
MAX_SIZE = 1 << 31

Microseconds = Annotated[float, Meta(ge=0)]


class Winner(Struct, frozen=True, omit_defaults=True, gc=False):
    """What the tuning file makes one measured layer run."""

    shape: Shape
    config: Config  # as measured; ACL clamps h0 and v0
    time_us: Microseconds
    variant: Variant = PLAIN
    local_sizes: dict[Role, Size3] = {}  # of each kernel, where known
    settled: bool = True  # its search ran until little was left to gain
    beats: Config | None = None  # ACL's own choice, if that was timed and is slower beyond noise
    ties: tuple[Config, ...] = ()  # timed configs, clamped, that it does not beat beyond noise

    def is_better_than(self, acls: Config | None) -> bool:
        """Whether the evidence justifies replacing this choice of ACL's."""
        if acls in (clamp(self.config, self.shape), *self.ties):
            return False
        return self.settled or (acls is not None and acls == self.beats)


class Contender(Struct, frozen=True, array_like=True, gc=False):
    config: Config
    reshape_us: Microseconds  # the LHS reshape
    kernel_us: Microseconds  # the other kernels


class NearTies(Struct, frozen=True, gc=False):
    """For Arm's tables: each strategy's best, obeyed or not, and those within Arm's tolerance."""

    shape: Shape
    contenders: tuple[Contender, ...]  # fastest first


class Heuristic(Struct, frozen=True, omit_defaults=True):
    """What is known of one data type."""

    tree: Tree  # for shapes that were not measured; no leaf uses an image
    winners: tuple[Winner, ...] = ()
    leaves: tuple[tuple[Shape, Config | None], ...] = ()  # each measured shape's one leaf
    near_ties: tuple[NearTies, ...] = ()
    image_tree: Tree | None = None  # only in version 1; it is kept, but never exported


class Model(Struct, frozen=True):
    setup: Setup
    timing: Timing
    heuristics: dict[DataType, Heuristic]
    layers: tuple[Layer, ...] = ()  # with names, ACL's defaults and tuner keys, where known

    def __repr__(self) -> str:
        counts = (f"{len(each.winners):,} {name} layers" for name, each in self.heuristics.items())
        return f"<Model: {', '.join(counts) or 'no layers'} on {self.setup.device.name}>"


class _Header(Struct):
    format: str
    version: int


def save_model(model: Model, path: str | Path) -> None:
    fields = {"format": FORMAT, "version": VERSION, **msgspec.structs.asdict(model)}
    replace_file(Path(path), msgspec.json.encode(fields) + b"\n")


def load_model(path: str | Path) -> Model:
    content = read_limited(Path(path), MAX_FILE_BYTES)
    try:
        header = msgspec.json.decode(content, type=_Header)
        if header.format != FORMAT:
            raise InputError(expected("format", repr(FORMAT), repr(header.format)))
        if not 1 <= header.version <= VERSION:
            allowed = f"1 to {VERSION} (a higher one needs a newer gemm-tuner)"
            raise InputError(expected("format version", allowed, header.version))
        model = msgspec.json.decode(content, type=Model)
        for data_type, heuristic in model.heuristics.items():
            _check_heuristic(heuristic, data_type)
        for layer in model.layers:
            _check_layer(layer.shape, layer.variant)
            if layer.span and not (
                layer.span.holds(layer.shape) and max(layer.span.high) <= MAX_SIZE
            ):
                raise InputError(expected("span", f"one that holds {layer.shape}", layer.span))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        wanted = "a model that `gemm-tuner train` wrote"
        raise InputError(f"{path}: expected {wanted}; {error}") from None
    return model


def is_foreign(path: Path) -> bool:
    """Whether the file is whole JSON from another program or from a newer release."""
    try:
        header = msgspec.json.decode(read_limited(path, MAX_FILE_BYTES))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False
    if not isinstance(header, dict) or not (
        header.get("format") == FORMAT or "heuristics" in header
    ):
        return True
    return isinstance(version := header.get("version"), int) and version > VERSION


def _check_heuristic(heuristic: Heuristic, data_type: DataType) -> None:
    configs = {config for _, config in heuristic.leaves if config}
    for tree in filter(None, (heuristic.tree, heuristic.image_tree)):
        _check_tree(tree)
        configs.update(tree.configs)
    for winner in heuristic.winners:
        _check_layer(winner.shape, winner.variant)
        configs.add(winner.config)
    for shape, _ in heuristic.leaves:
        _check_layer(shape)
    for ties in heuristic.near_ties:
        _check_layer(ties.shape)
        if not ties.contenders:
            raise InputError(expected(f"near_ties of {ties.shape}", "a contender", "none"))
        configs.update(contender.config for contender in ties.contenders)
    for config in configs:
        if reason := invalid_reason(config, data_type):
            raise InputError(f"{config}: {reason}")
        if config != Config.from_fields(config.strategy, *config.fields):
            raise InputError(expected(str(config), "0 in the strategy's other fields", config[1:]))


def _check_layer(shape: Shape, variant: Variant = PLAIN) -> None:
    if not 0 < min(shape) <= max(shape) <= MAX_SIZE:
        raise InputError(expected("shape", f"sizes from 1 to {MAX_SIZE}", shape))
    if variant.out_width < 0 or shape.m % (variant.out_width or 1):
        raise InputError(expected("out_width", f"a divisor of {shape.m}", variant.out_width))


def _check_tree(tree: Tree) -> None:
    children = []
    for at, node in enumerate(tree.nodes):
        if isinstance(node, Branch):
            if node.feature not in FEATURES:
                raise InputError(expected(f"node {at}", FEATURES, repr(node.feature)))
            if not 0 <= node.threshold < 1e38:
                raise InputError(expected(f"node {at}", "a float32 from 0 up", node.threshold))
            children += [child if child > at else 0 for child in (node.below, node.above)]
    if not tree.nodes or sorted(children) != list(range(1, len(tree.nodes))):
        raise InputError("tree: expected a root, and one earlier parent for every other node")
    if tree.depth > MAX_TREE_DEPTH:
        raise InputError(expected("tree depth", f"at most {MAX_TREE_DEPTH}", tree.depth))
