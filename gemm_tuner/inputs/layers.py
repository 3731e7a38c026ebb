"""Everything that `-g` takes, as layers."""

import logging
from collections.abc import Iterable, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from msgspec.structs import replace

from gemm_tuner.acl.targets import UNASSIGNED, Gpu, GpuChoice
from gemm_tuner.acl.tuner_csv import is_tuner_csv, read_tuner_layers
from gemm_tuner.files.limits import MAX_SIZE
from gemm_tuner.inputs import networks
from gemm_tuner.inputs.models.dims import BATCH, Dims, combinations, refuse_unknown, scenario_name
from gemm_tuner.inputs.models.model_layers import ModelLayers
from gemm_tuner.inputs.models.options import ModelOptions, Samples
from gemm_tuner.inputs.models.reach import Reach, reach
from gemm_tuner.inputs.models.reader import ModelOperations, is_model, read_model
from gemm_tuner.inputs.networks import Networks
from gemm_tuner.inputs.shapes_file import layers_frame, read_shapes_file
from gemm_tuner.inputs.shipped import read_network, shipped_networks
from gemm_tuner.inputs.timed_layers import Timed, read_timed_layers, with_times
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType, Layer, Shape

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

LayerSource = Union[str, PathLike[str], Layer, Sequence[int], "pd.DataFrame"]
LayerSources = LayerSource | Iterable[LayerSource]
_EXTREMES = Gpu("midgard"), Gpu("valhall")  # their rules for convolutions differ the most


def read_layers(
    sources: LayerSources,
    data_type: DataType | str | None = None,
    dims: Dims | None = None,
    *,
    matmul: bool = False,
    fast_math: bool = False,
    inputs: Samples | None = None,
    target: str | None = None,
    acl_version: str | None = None,
) -> list[Layer]:
    """One layer for each data row of each source, in order, repeats kept.

    A source is a shapes file, an ONNX or TFLite model, ACL's tuner CSV, a shipped network's name,
    a DataFrame of shapes, a layer, or the sizes (M, N, K[, B]). `data_type` overrides the sources'
    own types. `dims` gives the values of a model's dynamic dimensions, and `inputs` a sample of
    each input. `matmul` adds the products that Arm NN runs on ACL's MatMul kernels, such as
    attention's, for those who call CLGEMM. `fast_math` and `target` choose convolution methods.
    A tuner CSV that is followed by its program's kernel times gets counts and shares from them.
    """
    options = ModelOptions.of(data_type, dims, matmul, fast_math, inputs)
    return list(Inputs(sources, options).on(named_gpu(target, acl_version)).layers)


def shapes(
    sources: LayerSources,
    data_type: DataType | str | None = None,
    dims: Dims | None = None,
    *,
    matmul: bool = False,
    fast_math: bool = False,
    inputs: Samples | None = None,
    target: str | None = None,
    acl_version: str | None = None,
) -> "pd.DataFrame":
    """`read_layers` as a table. Saved as CSV, it reads back as the same layers."""
    gpu = named_gpu(target, acl_version)
    given = Inputs(sources, ModelOptions.of(data_type, dims, matmul, fast_math, inputs))
    return layers_frame(given.on(gpu, tells_reach=True).layers)


def named_gpu(target: str | None, acl_version: str | None) -> Gpu:
    choice = GpuChoice.parse(target, acl_version)
    return Gpu(choice.target or UNASSIGNED, choice.version)


class Inputs:
    """Sources that have been read and checked. Which GEMMs a model runs depends on the GPU."""

    def __init__(self, sources: LayerSources, options: ModelOptions) -> None:
        self._options = options
        self._known_dims: list[str] = []
        self._parts = [self._read(source) for source in with_times(listed_sources(sources))]
        if not self._parts:
            raise InputError(expected("shapes", "at least one GEMM", "none"))
        models = [part for part in self._parts if isinstance(part, ModelOperations)]
        dims = [*self._known_dims, *(name for model in models for name in model.dims)]
        refuse_unknown(options.dims, dims)
        names = [name for model in models for name in model.inputs]
        refuse_unknown(options.samples, names, "--input", "input")
        layers = (layer for part in self._parts for layer in self._possible_layers(part))
        self.data_types = tuple(dict.fromkeys(layer.data_type for layer in layers))

    def on(self, gpu: Gpu, tells_reach: bool = False, is_brief: bool = False) -> Networks:
        """Also logs what is left out: if brief, only under -v, unless GEMMs may be missing."""
        parts = [self._lowered(part, gpu, is_brief) for part in self._parts]
        for each in self.reach(gpu) if tells_reach else ():
            log.info("%s", each)
        return networks.joined(parts)

    def reach(self, gpu: Gpu) -> list[Reach]:
        """For each model, and for each list that holds GEMMs which no file configures."""
        found = []
        for part in self._parts:
            if isinstance(part, ModelOperations):
                outcomes = ModelLayers(part, self._options, gpu).outcomes
                found.append(reach(part.path.name, outcomes.values(), gpu))
                continue
            listed: dict[str, list[Layer]] = {}
            for layer in part.layers:
                listed.setdefault(layer.network, []).append(layer)
            files = (Path(origin.file).name for origin in part.origins.values())
            if (share := reach(next(files, "the shapes"), listed.values(), gpu)).rest:
                found.append(share)
        return found

    def _possible_layers(self, part: Networks | ModelOperations) -> Sequence[Layer]:
        """Refuses a model that has none on any GPU, before a device is opened."""
        if isinstance(part, Networks):
            return part.layers
        models = (ModelLayers(part, self._options, gpu) for gpu in _EXTREMES)
        layers = [x for model in models for each in model.scenarios.values() for x in each]
        return layers or self._lowered(part, _EXTREMES[-1]).layers

    def _lowered(
        self, part: Networks | ModelOperations, gpu: Gpu, is_brief: bool = False
    ) -> Networks:
        if isinstance(part, Networks):
            return part
        model = ModelLayers(part, self._options, gpu)
        has_layers = any(model.scenarios.values())
        model.log_left_out(logging.INFO if has_layers and not is_brief else logging.DEBUG)
        if not has_layers:
            none = "\n  ".join(["none", *model.reasons()])
            raise InputError(expected(str(part.path), "a layer that ACL runs as a GEMM", none))
        file = networks.file_of(part.path) if part.path.suffix else part.path.name
        return networks.of_scenarios(file, model.scenarios)

    def _read(self, source: Any) -> Networks | ModelOperations:
        wanted = self._options.data_type
        if isinstance(source, Networks):  # what a program launches, in its own types
            return source
        if isinstance(source, Layer):
            part = Networks([source])
        elif isinstance(source, Timed):
            file = networks.file_of(source.tuner_csv)
            part = networks.of_scenarios(file, {"": read_timed_layers(*source)})
        elif isinstance(source, str | PathLike):
            found = self._read_file(Path(source))
            if isinstance(found, ModelOperations):
                return found
            part = found
        elif hasattr(source, "columns"):
            from gemm_tuner.files.csv_output import as_csv  # pandas is slow to import

            part = Networks(read_shapes_file(as_csv(source), wanted))
        else:
            part = Networks([Layer(_shape(source))])
        return part._replace(layers=[_retyped(x, wanted) for x in part.layers]) if wanted else part

    def _read_file(self, path: Path) -> Networks | ModelOperations:
        if not path.is_file() and (name := str(path).lower()) in shipped_networks():
            return ModelOperations(Path(name), {"": read_network(name)})
        if not path.exists():
            allowed = f"a file, or a shipped network ({', '.join(shipped_networks())})"
            raise InputError(expected(str(path), allowed, "no such file"))
        if is_tuner_csv(path):
            self._known_dims.append(BATCH)  # most keys of NHWC convolutions leave it out
            sizes = combinations(path, self._options.dims, known=[BATCH], needed=[])
            scenarios = {scenario_name(x): read_tuner_layers(path, x.get(BATCH)) for x in sizes}
            return networks.of_scenarios(networks.file_of(path), scenarios, is_counted=False)
        if is_model(path):
            return read_model(path, self._options)
        return networks.of_list(
            networks.file_of(path), read_shapes_file(path, self._options.data_type)
        )


def listed_sources(sources: Any) -> list[Any]:
    if isinstance(sources, str) or hasattr(sources, "columns") or not isinstance(sources, Iterable):
        return [sources]
    items = list(sources)
    return [items] if items and isinstance(items[0], Integral) else items


def _shape(sizes: Any) -> Shape:
    values = list(sizes) if isinstance(sizes, Iterable) else []
    if len(values) in (3, 4) and all(
        isinstance(v, Integral) and 0 < int(v) <= MAX_SIZE for v in values
    ):
        return Shape(*map(int, values))
    allowed = f"M, N, K and optionally B, whole numbers from 1 to {MAX_SIZE}"
    raise InputError(expected("shape", allowed, repr(sizes)))


def _retyped(layer: Layer, data_type: DataType) -> Layer:
    if layer.data_type is data_type:
        return layer
    variant = layer.variant
    if data_type.is_float:
        variant = replace(variant, signed=False, row_sums=True, per_channel=False)
    # What ACL chose for one type says nothing of another.
    return replace(layer, data_type=data_type, variant=variant, default_config=None, tuner_key="")
