"""What one function returns, the next accepts."""

import pandas as pd
import pytest

from gemm_tuner import api
from tests.search.landscape import CONFIGS, LAYERS, time_us


class Arithmetic(api.Runner):
    """A user's own runner, with no more than the docs ask for."""

    setup = api.Setup("mine", api.Device("Mali-G52", compute_units=2))

    def measure(self, requests):
        for each in requests:
            times = (time_us(each.experiment),) * each.timing.samples
            launch = api.Launch(api.Role.GEMM, "gemm", (1, 1, 1), (2, 2, 1), times)
            answer = each.experiment, api.Status.OK, each.purpose, (launch,)
            yield api.Observation(*answer, build=each.build)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    plan = api.plan_sweep(api.shapes(LAYERS[:3]), CONFIGS[:8])
    choice = api.RunnerChoice(runner=Arithmetic())
    return api.sweep(plan, tmp_path_factory.mktemp("swept"), choice=choice, extension=None)


def test_a_frame_of_results_trains_the_model_that_its_source_does(swept):
    assert api.train(api.results(swept)).model == api.train(swept[0].folder).model


def test_a_filtered_frame_counts_as_filtered(swept):
    frame = api.results(swept)
    assert api.winners(frame[frame["n"] == 32])["n"].tolist() == [32]


def test_a_frame_is_checked_like_a_file():
    with pytest.raises(api.InputError, match=r"the DataFrame, line 3, n: expected"):
        api.shapes(pd.DataFrame({"m": [1, 2], "n": [4, -4], "k": [8, 8]}))


def test_loaded_results_have_the_stats_of_their_source(swept):
    pd.testing.assert_frame_equal(api.stats(api.load_one(swept)), api.stats(swept))


def test_a_tuning_stands_for_its_folder(tmp_path):
    choice = api.RunnerChoice(runner=Arithmetic())
    options = {"configs": CONFIGS, "choice": choice, "target": "g610", "acl_version": "v24.08"}
    tuning = api.tune(api.shapes(LAYERS[:2]), tmp_path / "a", **options)
    exported = api.export(tuning, tmp_path / "b", target="g610", acl_version="v24.08")
    assert exported.mlgo_path.read_text() == (tmp_path / "a/heuristics.mlgo").read_text()
    assert set(api.query(exported, LAYERS[:2])["target"]) == {"g610"}
    assert api.report(tuning, tmp_path / "page.html").exists()
    device = tuning.devices[0]
    for each in tuning, exported, device, device.results, device.model, device.gains:
        assert len(repr(each)) < 200
        assert type(each).__name__ in api.__all__


def test_compare_and_winners_agree_on_a_tie_that_acl_would_clamp():
    frame = pd.DataFrame(
        {"m": 64, "n": 16, "k": 32, "strategy": "reshaped_rhs_only", "m0": 4, "n0": 4, "k0": 4}
        | {"h0": [16, 4, 2], "interleave_rhs": 1, "transpose_rhs": 1, "gemm_us": [10, 10.01, 12]}
    )
    (winner,) = api.winners(frame)["config"]
    assert winner.h0 == 4
    assert api.compare(frame, frame).shapes["config_a"].tolist() == [str(winner)]
