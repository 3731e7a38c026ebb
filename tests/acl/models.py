"""Small models, built from their winners alone."""

from gemm_tuner.heuristic.model import Contender, Heuristic, Model, NearTies, Winner
from gemm_tuner.heuristic.tree import Leaf, Tree
from gemm_tuner.problem.device import FP16, IMAGE_FROM_BUFFER, Device
from gemm_tuner.problem.experiment import Config, Strategy
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Setup, Timing

G610 = Device(
    "Mali-G610 r0p0",
    driver="3.0",
    compute_units=2,
    extensions=(FP16, IMAGE_FROM_BUFFER),
    image_max_width=4096,
    image_max_height=4096,
    image_pitch_alignment=64,
)


def native(*fields):
    return Config.from_fields(Strategy.NATIVE, *fields)


def rhs_only(*fields):
    return Config.from_fields(Strategy.RESHAPED_RHS_ONLY, *fields)


def reshaped(*fields):
    return Config.from_fields(Strategy.RESHAPED, *fields)


def model_of(
    winners, device=G610, general=None, sizes=None, timing=None, unmeasured=(), **evidence
):
    """`winners` pairs layers with configs, and `evidence` gives fields of every Winner."""
    sizes = {Role.GEMM: (8, 2, 1)} if sizes is None else sizes
    heuristics = {}
    for data_type in dict.fromkeys(layer.data_type for layer, _ in winners):
        own = [(layer, config) for layer, config in winners if layer.data_type is data_type]
        leaves = {layer.shape: config for layer, config in reversed(own)}
        tree = Tree((Leaf(general),))
        heuristics[data_type] = Heuristic(
            Tree((Leaf(None),)) if general and general.export_image else tree,
            tuple(Winner(x.shape, config, 10.0, x.variant, sizes, **evidence) for x, config in own),
            tuple(leaves.items()),
            tuple(NearTies(shape, (Contender(c, 0.0, 10.0),)) for shape, c in leaves.items()),
        )
    layers = (*(layer for layer, _ in winners), *unmeasured)
    return Model(Setup("opencl", device), timing or Timing(), heuristics, layers)
