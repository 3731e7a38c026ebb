from msgspec.structs import replace

from gemm_tuner.problem.device import IMAGE_FROM_BUFFER, Device
from gemm_tuner.problem.experiment import Config, DataType, Layer, Shape, Strategy, Variant
from gemm_tuner.search.space import Space, distinct_layers
from tests.sweep.simulated import SimulatedRunner

NATIVE = Config(Strategy.NATIVE, 4, 4, 4)
RESHAPED = Config.from_fields(Strategy.RESHAPED, 4, 4, 4, 8, 2, 1, 1, 1, 0)
LAYER = Layer(Shape(8, 16, 64))
DEVICE = Device("gpu", max_work_group_size=256)


def rhs_only(h0, image=0):
    return Config.from_fields(Strategy.RESHAPED_RHS_ONLY, 4, 4, 4, h0, 1, 1, image)


def candidates(layer, configs, device=DEVICE):
    space = Space.of([layer], {layer.data_type: configs}, SimulatedRunner(device=device))
    return [space.config(candidate) for candidate in range(len(space))]


def test_configs_are_clamped_and_those_that_become_equal_are_merged():
    found = candidates(LAYER, [rhs_only(2), rhs_only(16), rhs_only(0), RESHAPED])
    assert found == [rhs_only(2), rhs_only(4), RESHAPED._replace(v0=2)]


def test_only_what_acl_would_obey_is_a_candidate():
    configs = [NATIVE, rhs_only(2), RESHAPED._replace(v0=1), rhs_only(2)._replace(n0=5)]
    quantised = replace(LAYER, data_type=DataType.QASYMM8)
    assert candidates(LAYER, configs) == configs[1:3]
    assert candidates(replace(LAYER, variant=Variant(constant_rhs=False)), configs) == [NATIVE]
    assert candidates(quantised, configs) == configs[:2]
    assert candidates(replace(quantised, variant=Variant(signed=True)), configs) == [rhs_only(2)]


def test_images_are_tried_where_they_fit_or_where_the_limits_are_unknown():
    configs = [rhs_only(1, image=1), rhs_only(4, image=1)]
    limits = {"image_max_width": 64, "image_max_height": 64, "image_pitch_alignment": 16}
    narrow = replace(DEVICE, extensions=(IMAGE_FROM_BUFFER,), **limits)
    assert candidates(LAYER, configs) == []
    assert candidates(LAYER, configs, narrow) == configs[:1]
    assert candidates(LAYER, configs, Device("a phone")) == configs


def test_each_candidate_is_found_by_its_experiment():
    layers = [LAYER, Layer(Shape(64, 256, 8))]
    space = Space.of(
        layers,
        {DataType.F32: [rhs_only(16), rhs_only(2), RESHAPED]},
        SimulatedRunner(device=DEVICE),
    )
    assert [space.find(space.experiment(each)) for each in range(6)] == [*range(6)]
    assert space.find(LAYER.run_with(rhs_only(16))) is None


def test_repeated_layers_add_their_counts_and_keep_acls_choice():
    again = replace(LAYER, count=3, default_config=NATIVE)
    assert distinct_layers([LAYER, again]) == [replace(LAYER, count=4, default_config=NATIVE)]
