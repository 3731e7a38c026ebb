"""Everything that `-g` takes, as layers."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Union

from msgspec.structs import replace

from gemm_tuner.acl.tuner_csv import is_tuner_csv, read_tuner_layers
from gemm_tuner.files.limits import MAX_SIZE
from gemm_tuner.inputs.models.dims import BATCH, Dims, combinations, refuse_unknown, scenario_name
from gemm_tuner.inputs.models.operations import MATMUL, LeftOut
from gemm_tuner.inputs.models.reader import is_model, log_left_out, read_model
from gemm_tuner.inputs.networks import Networks, Origin, file_of, joined, of_list, of_scenarios
from gemm_tuner.inputs.shapes_file import layers_frame, read_shapes_file
from gemm_tuner.inputs.shipped import network_file, shipped_networks
from gemm_tuner.inputs.timed_layers import is_kernel_times, read_timed_layers
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType, Layer, Shape

if TYPE_CHECKING:
    import pandas as pd

LayerSource = Union[str, PathLike[str], Layer, Sequence[int], "pd.DataFrame"]


def read_layers(
    sources: LayerSource | Iterable[LayerSource],
    data_type: DataType | str | None = None,
    dims: Dims | None = None,
    *,
    matmul: bool = False,
) -> list[Layer]:
    """One layer for each data row of each source, in order, repeats kept.

    A source is a shapes file, an ONNX or TFLite model, ACL's tuner CSV, a shipped network's name,
    a DataFrame of shapes, a layer, or the sizes (M, N, K[, B]). `data_type` overrides the sources'
    own types. `dims` gives the values of a model's dynamic dimensions. `matmul` adds the products
    that Arm NN runs on ACL's MatMul kernels, such as attention's, for those who call CLGEMM.
    A tuner CSV that is followed by its program's kernel times gets counts and shares from them.
    """
    return list(read_networks(sources, data_type, dims, matmul=matmul).layers)


def read_networks(
    sources: LayerSource | Iterable[LayerSource],
    data_type: DataType | str | None = None,
    dims: Dims | None = None,
    *,
    matmul: bool = False,
) -> Networks:
    """`read_layers`, with the file that each network is named after."""
    wanted = None if data_type is None else DataType(data_type)
    parts: list[Networks] = []
    known_dims: list[str] = []
    for source in _with_times(listed_sources(sources)):
        if isinstance(source, Layer):
            parts.append(Networks([source]))
        elif isinstance(source, _Timed):
            parts.append(of_scenarios(file_of(source.tuner_csv), {"": read_timed_layers(*source)}))
        elif isinstance(source, str | PathLike):
            parts.append(_read_file(Path(source), wanted, dims or {}, known_dims, matmul))
        elif hasattr(source, "columns"):
            from gemm_tuner.files.csv_output import as_csv  # pandas is slow to import

            parts.append(Networks(read_shapes_file(as_csv(source))))
        else:
            parts.append(Networks([Layer(_shape(source))]))
    refuse_unknown(dims or {}, known_dims)
    if not parts:
        raise InputError(expected("shapes", "at least one GEMM", "none"))
    if wanted:
        parts = [
            Networks([_retyped(x, wanted) for x in part.layers], part.origins) for part in parts
        ]
    return joined(parts)


def shapes(
    sources: LayerSource | Iterable[LayerSource],
    data_type: DataType | str | None = None,
    dims: Dims | None = None,
    *,
    matmul: bool = False,
) -> "pd.DataFrame":
    """`read_layers` as a table. Saved as CSV, it reads back as the same layers."""
    return layers_frame(read_layers(sources, data_type, dims, matmul=matmul))


def listed_sources(sources: Any) -> list[Any]:
    if isinstance(sources, str) or hasattr(sources, "columns") or not isinstance(sources, Iterable):
        return [sources]
    items = list(sources)
    return [items] if items and isinstance(items[0], Integral) else items


class _Timed(NamedTuple):
    tuner_csv: Path
    kernel_times: Path


def _with_times(sources: list[Any]) -> list[Any]:
    """Joins each file of kernel times to the tuner CSV beside it."""
    paths = {at: Path(x) for at, x in enumerate(sources) if isinstance(x, str | PathLike)}
    kept = dict(enumerate(sources))
    for at in [at for at, path in paths.items() if is_kernel_times(path)]:
        free = (x for x in (at - 1, at + 1) if x in paths and not isinstance(kept.get(x), _Timed))
        if (partner := next((x for x in free if is_tuner_csv(paths[x])), None)) is None:
            allowed = "the tuner CSV of the same program just before these kernel times"
            raise InputError(expected(str(paths[at]), allowed, "none"))
        kept[partner] = _Timed(paths[partner], Path(kept.pop(at)))
    return list(kept.values())


def _shape(sizes: Any) -> Shape:
    values = list(sizes) if isinstance(sizes, Iterable) else []
    if len(values) in (3, 4) and all(
        isinstance(v, Integral) and 0 < int(v) <= MAX_SIZE for v in values
    ):
        return Shape(*map(int, values))
    allowed = f"M, N, K and optionally B, whole numbers from 1 to {MAX_SIZE}"
    raise InputError(expected("shape", allowed, repr(sizes)))


def _read_file(
    path: Path, data_type: DataType | None, dims: Dims, known_dims: list[str], matmul: bool
) -> Networks:
    if not path.is_file() and (name := str(path).lower()) in shipped_networks():
        return Networks(_read_network(name, data_type, matmul), {name: Origin(name)})
    if not path.exists():
        allowed = f"a file, or a shipped network ({', '.join(shipped_networks())})"
        raise InputError(expected(str(path), allowed, "no such file"))
    if is_tuner_csv(path):
        known_dims.append(BATCH)  # most keys of NHWC convolutions leave it out
        sizes = combinations(path, dims, known=[BATCH], needed=[])
        scenarios = {scenario_name(x): read_tuner_layers(path, x.get(BATCH)) for x in sizes}
        return of_scenarios(file_of(path), scenarios, is_counted=False)
    if not is_model(path):
        return of_list(file_of(path), read_shapes_file(path))
    model = read_model(path, data_type, dims, matmul)
    if not model.layers:
        raise InputError(expected(str(path), "a layer that ACL runs as a GEMM", "none"))
    known_dims += model.dims
    return of_scenarios(file_of(path), model.scenarios)


def _read_network(name: str, data_type: DataType | None, matmul: bool) -> list[Layer]:
    """In a shipped file, the layers whose RHS changes are attention's products."""
    layers = read_shapes_file(network_file(name, data_type))
    if matmul:
        return layers
    products = (layer for layer in layers if not layer.variant.constant_rhs)
    log_left_out(name, (LeftOut(layer.name, MATMUL, layer.shape) for layer in products))
    return [layer for layer in layers if layer.variant.constant_rhs]


def _retyped(layer: Layer, data_type: DataType) -> Layer:
    if layer.data_type is data_type:
        return layer
    variant = layer.variant
    if data_type.is_float:
        variant = replace(variant, signed=False, row_sums=True)
    # What ACL chose for one type says nothing of another.
    return replace(layer, data_type=data_type, variant=variant, default_config=None, tuner_key="")
