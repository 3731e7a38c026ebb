from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemm_tuner.measure import dry_run
from gemm_tuner.measure.cost import shape_work
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import DataType, Layer, Shape
from gemm_tuner.sweep.plan import plan_sweep
from gemm_tuner.sweep.preview import list_experiments
from tests.sweep.simulated import some_configs, some_requests, some_shapes


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 34), st.integers(1, 50))
def test_ids_count_every_row_and_a_range_past_the_end_is_clamped(first, count):
    shapes, configs = some_shapes(4) + some_shapes(1), some_configs(6) + some_configs(1)
    table = list_experiments(plan := plan_sweep(shapes, configs, first=first, count=count))
    ids = list(range(first, min(first + count, 35)))
    assert list(table["id"]) == ids
    assert list(table["m"]) == [shapes[each // 7].m for each in ids]
    assert list(table["k0"]) == [configs[each % 7].k0 for each in ids]
    assert plan.experiments() == list(
        dict.fromkeys(Layer(shapes[each // 7]).run_with(configs[each % 7]) for each in ids)
    )
    assert f"from id {ids[0]}: {shapes[ids[0] // 7]} " in plan.describe()
    assert f"to id {ids[-1]}: {shapes[ids[-1] // 7]} " in plan.describe()


def test_shards_take_whole_shapes_at_equal_cost_whatever_the_order_of_the_file():
    shapes = [Shape(40 * size, 256, 32 * size) for size in range(1, 41)]

    def shard(listed, number):
        return plan_sweep(listed, some_configs(3), shard=(number, 4)).experiments()

    shards = [shard(shapes, number) for number in (1, 2, 3, 4)]
    assert sorted(sum(shards, [])) == sorted(plan_sweep(shapes, some_configs(3)).experiments())  # noqa: RUF017
    assert sum(len({each.shape for each in part}) for part in shards) == len(shapes)
    costs = [sum(shape_work(each.shape) for each in part) for part in shards]
    assert max(costs) < 1.01 * min(costs)
    assert set(shard(shapes[::-1] + shapes[:5], 2)) == set(shards[1])


@pytest.mark.parametrize("options", [{"shard": (3, 4)}, {"first": 6}, {"first": 7, "count": 2}])
def test_a_range_or_shard_beyond_the_last_shape_is_empty(options):
    plan = plan_sweep(some_shapes(2), some_configs(3), **options)
    assert len(plan) == len(list_experiments(plan)) == 0
    assert "none of the ids 0 to 5" in plan.describe()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"first": -1}, "-i: expected an id from 0 on; got -1"),
        ({"count": 0}, "-n: expected all or a positive number; got 0"),
        ({"shard": (5, 4)}, "--shard: expected I/N with I from 1 to N; got 5/4"),
        ({"strategy": "native"}, "expected configs; got none"),
    ],
)
def test_a_bad_range_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        plan_sweep(some_shapes(2), some_configs(3), **options)


def test_mixed_types_and_huge_sweeps_are_refused():
    with pytest.raises(InputError, match="f32 and f16 layers; choose one with -d"):
        plan_sweep([Layer(Shape(8, 8, 8)), Layer(Shape(8, 8, 8), DataType.F16)])
    with pytest.raises(InputError, match="at most 5,000,000 experiments"):
        plan_sweep(some_shapes(3000), some_configs(3000))


def test_matmul_adds_the_products_of_attention():
    plain, more = (plan_sweep("bert_tiny", matmul=matmul).layers for matmul in (False, True))
    assert set(plain) < set(more)


def test_a_dry_run_does_not_take_the_cost_of_starting_for_that_of_each_build(monkeypatch):
    def build(engine, requests):
        engine.build_seconds += (0 if engine.build_seconds else 5) + 0.1 * len(requests)

    monkeypatch.setattr(dry_run, "Round", build)
    monkeypatch.setattr(dry_run, "drive", list)
    engine = SimpleNamespace(build_seconds=0.0)
    assert dry_run._building_seconds(engine, some_requests(50, 100)) == pytest.approx(505)
