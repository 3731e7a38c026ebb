"""What `tune` asks of a device, here a simulated one."""

from collections import Counter
from itertools import cycle
from pathlib import Path

import pytest
from msgspec.structs import replace

from gemm_tuner.acl.defaults import default_config
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import Variant
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Build, Observation, Purpose, Status, TunerMode
from gemm_tuner.results.gains import Baseline
from gemm_tuner.results.ranking import winners
from gemm_tuner.search.finals import HEATS
from gemm_tuner.tune.run import tune
from tests.search.landscape import CONFIGS, LAYERS, lost, time_us
from tests.sweep.simulated import DEVICE, SimulatedRunner
from tests.tuning_files import chosen_configs

N64 = Path(__file__).parents[1] / "acl/data/acl-tuner/n64.mlgo"
FEW = LAYERS[3::3]
LAYER = replace(LAYERS[-1], default_config=CONFIGS[1])


def asked(runner, purpose):
    return [request for request in runner.asked if request.purpose is purpose]


def with_times(times_us, **options):
    """The first configs take these times on any shape."""
    by_config = dict(zip(CONFIGS, times_us, strict=False))
    return SimulatedRunner(time_us=lambda e: by_config.get(e.config, 1000), **options)


def exported(folder, layers):
    return chosen_configs(folder / "heuristics.mlgo", "g610", layers)


def test_slow_candidates_get_one_launch_and_contenders_the_full_search(plug_in, tmp_path):
    runner = plug_in()
    tuning = tune(FEW, tmp_path, configs=CONFIGS)
    screened, full = asked(runner, Purpose.SCREENING), asked(runner, Purpose.FULL)
    assert {request.timing.iterations for request in screened} == {1}
    assert dict(screened[-1].pinned)[Role.GEMM] == (2, 2, 1)  # the size that has been winning
    searched = [request for request in full if request.pinned is None]
    assert len(searched) < len(screened) / 2
    assert max(Counter(request.experiment for request in searched).values()) == 1
    assert lost(tmp_path, FEW) < 0.01
    acls = (x.run_with(default_config(x, Gpu("g610", device=DEVICE))) for x in FEW)
    gains = tuning.devices[0].gains
    assert (gains.baseline, gains.compared) == (Baseline.ACL_DEFAULTS, len(FEW))
    assert gains.baseline_us == pytest.approx(sum(map(time_us, acls)), rel=1e-3)


def test_running_a_finished_search_again_times_nothing(plug_in, tmp_path):
    plug_in(with_times([1000, 1020, 2000], noise=0.02))
    tune(LAYER, tmp_path, configs=CONFIGS[:3])
    runner = plug_in(with_times([1000, 1020, 2000], noise=0.02))
    tune(LAYER, tmp_path, configs=CONFIGS[:3])
    assert {request.purpose for request in runner.asked} <= {Purpose.DRIFT}


def test_finalists_alternate_in_exact_builds_and_stop_once_separated(plug_in, tmp_path):
    runner = plug_in(with_times([1040, 1000, 2000]))
    tune(LAYER, tmp_path, configs=CONFIGS[:3])
    finals = asked(runner, Purpose.FINAL)
    assert [CONFIGS.index(request.experiment.config) for request in finals] == [1, 0, 0, 1, 1, 0]
    assert finals[1].timing.mode is TunerMode.NORMAL and finals[1].pinned is None
    assert {request.build for request in finals} == {Build.EXACT}


def test_noisy_finalists_are_timed_more_but_not_for_ever(plug_in, tmp_path):
    jitter = cycle([1.03, 1.03, 0.97, 0.97])

    class Runner(SimulatedRunner):
        def answer(self, request):
            self.slowness = next(jitter) if request.purpose is Purpose.FINAL else 1
            return super().answer(request)

    runner = plug_in(Runner(time_us=with_times([1000, 1010]).time_us))
    tuning = tune(LAYER, tmp_path, configs=CONFIGS[:2])
    assert len(asked(runner, Purpose.FINAL)) == 2 * (1 + 2 * HEATS)
    assert not tuning.devices[0].gains.beyond_noise


def test_the_finals_overturn_a_lead_that_acls_own_build_does_not_have(plug_in, tmp_path):
    class Runner(SimulatedRunner):
        def answer(self, request):
            is_hurt = request.build is Build.EXACT and request.experiment.config == CONFIGS[0]
            self.slowness = 1.1 if is_hurt else 1
            return super().answer(request)

    plug_in(Runner(time_us=with_times([1000, 1030]).time_us))
    tune(LAYER, tmp_path, configs=CONFIGS[:2])
    assert winners(tmp_path)["config"].tolist() == [CONFIGS[1]]


@pytest.mark.parametrize(
    ("default_us", "claimed", "headline"),
    [
        (1002, None, "no faster"),
        (1500, CONFIGS[0], "1.50× faster"),
    ],
)
def test_acls_default_is_replaced_only_for_a_gain_beyond_noise(
    plug_in, tmp_path, default_us, claimed, headline
):
    plug_in(with_times([1000, 1200, default_us]))
    layer = replace(LAYER, default_config=CONFIGS[2])
    tuning = tune(layer, tmp_path, configs=CONFIGS[:2])
    assert exported(tmp_path, [layer]) == [claimed]
    assert f"GEMMs are {headline} than with ACL's own choices" in str(tuning)


def test_layers_that_share_a_leaf_are_both_timed_with_it(plug_in, tmp_path):
    layers = [LAYER, replace(LAYER, variant=Variant(bias=True))]
    plug_in(SimulatedRunner())  # whose times differ at random between the two
    tuning = tune(layers, tmp_path, configs=CONFIGS, budget="25%")
    assert len(set(tuning.devices[0].gains.layers["config"])) == 1
    assert tuning.exports[0].exported[0].measured_layers == 2


def test_wrong_results_never_win_and_a_hopeless_layer_is_soon_given_up(plug_in, tmp_path):
    class Runner(SimulatedRunner):
        def answer(self, request):
            shape, config = request.experiment.shape, request.experiment.config
            if shape == FEW[0].shape:
                return Observation.failed(request, Status.UNSUPPORTED, "too large")
            if config.m0 == 8 and request.purpose is Purpose.FULL:
                return Observation.failed(request, Status.WRONG_RESULT, "a wrong edge")
            return super().answer(request)

    runner = plug_in(Runner(time_us=time_us))
    tuning = tune([FEW[0], LAYER], tmp_path, configs=CONFIGS)
    frame = tuning.devices[0].results.frame
    assert (frame["status"] == "wrong_result").any()
    assert sum(request.experiment.shape == FEW[0].shape for request in runner.asked) < 30
    configs = tuning.devices[0].gains.layers["config"].tolist()
    assert exported(tmp_path, [FEW[0], LAYER]) == [None, *configs]
    assert configs[0].m0 != 8


def test_a_run_in_which_everything_fails_says_why_and_keeps_the_old_file(plug_in, tmp_path):
    class Runner(SimulatedRunner):
        def answer(self, request):
            if request.purpose is Purpose.DRIFT:
                return super().answer(request)
            return Observation.failed(request, Status.BUILD_FAILED, "no compiler")

    plug_in(Runner())
    (tmp_path / "heuristics.mlgo").write_bytes(old := N64.read_bytes())
    with pytest.raises(TunerError, match=r"no experiment ran on Mali-G610 r0p0: no compiler"):
        tune(FEW, tmp_path, configs=CONFIGS)
    assert (tmp_path / "heuristics.mlgo").read_bytes() == old
