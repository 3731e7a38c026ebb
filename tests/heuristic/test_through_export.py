"""Whatever was measured, the exported file makes ACL run the winners and nothing that failed."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gemm_tuner.export.folder import export
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.text import training_lines
from gemm_tuner.heuristic.train import train
from gemm_tuner.problem.experiment import DataType, Layer, Shape, Variant
from gemm_tuner.problem.rules import clamp
from gemm_tuner.results.gains import gains
from gemm_tuner.results.ranking import winners
from tests.heuristic.tables import native, reshaped, rhs_only, row, table
from tests.tuning_files import chosen_configs

SHAPES = [Shape(1, 1000, 512), Shape(64, 8, 64), Shape(70, 8, 64)]
VARIANTS = [Variant(), Variant(bias=True), Variant(constant_rhs=False), Variant(signed=True)]
CONFIGS = [rhs_only(1), rhs_only(2, h0=64), rhs_only(4, image=1), reshaped(4), native(1), native(2)]
measurements = st.dictionaries(
    st.tuples(*map(st.sampled_from, (SHAPES, VARIANTS, CONFIGS))),
    st.tuples(
        st.integers(1, 30) | st.sampled_from(["timeout", "wrong_result"]),
        st.sampled_from(["screening", "full", "final"]),
    ),
    min_size=3,
    max_size=40,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(measurements, st.sampled_from([DataType.F32, DataType.QASYMM8]), st.sampled_from(Cover))
def test_acl_runs_each_winner_and_no_failure(tmp_path_factory, measured, data_type, cover):
    results = table(
        row(config, time, shape, variant, purpose=purpose, data_type=data_type.value)
        for (shape, variant, config), (time, purpose) in measured.items()
    )
    assume(len(winners(results)))
    training = train(results, evaluate=False)
    assert len(gains(results).layers) == len(training.model.heuristics[data_type].winners)
    assert list(training_lines(training))
    folder = tmp_path_factory.mktemp("export")
    export([training.model], folder, cover=cover)

    def runs(shape, variant):
        layer = Layer(shape, data_type, variant)
        return chosen_configs(folder / "heuristics.mlgo", "g610", [layer])[0]

    # A type leaf for reshaped would also make a layer whose RHS changes reshape it.
    own = training.model.heuristics[data_type].winners
    barred = {x.shape for x in own if x.config.strategy == "reshaped"}
    barred &= {x.shape for x in own if not x.variant.constant_rhs}
    for winner in own:
        expected = None if winner.shape in barred else clamp(winner.config, winner.shape)
        assert runs(winner.shape, winner.variant) == expected
    for (shape, variant, config), (time, _) in measured.items():
        if isinstance(time, str):
            assert runs(shape, variant) != clamp(config, shape)
