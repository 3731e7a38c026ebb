import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import multivariate_normal

from gemm_tuner.problem.experiment import DataType, Layer, Shape
from gemm_tuner.search.acquisition import Shortlist, expected_gain
from gemm_tuner.search.covariance import Covariance, Points
from gemm_tuner.search.explorer import Explorer, Prices
from gemm_tuner.search.space import Space
from tests.search.landscape import CONFIGS, LAYERS, time_us
from tests.sweep.simulated import SimulatedRunner


class Trial:
    def __init__(self, layers):
        self.space = space = Space.of(layers, {DataType.F32: CONFIGS}, SimulatedRunner())
        self.families = space.families(np.zeros(len(layers), dtype=bool))
        self.explorer = Explorer(space.features(), self.families, 0)
        counts = np.array([layer.count for layer in layers])
        self.weights = counts / counts.mean()
        self.truth = np.log([time_us(space.experiment(each)) for each in range(len(space))])
        self.known = np.full(len(space), np.nan)

    def least(self, times):
        return np.fmin.reduceat(times, self.space.starts[:-1])

    def scatter(self, count, families=1000):
        counts = np.full(len(self.space.layers), count)
        return self.measure(self.explorer.scatter(np.isnan(self.known), counts, families))

    def step(self, count, prices=None):
        best, is_open = self.least(self.known), np.isnan(self.known)
        picks, left = self.explorer.propose(self.known, best, is_open, self.weights, count, prices)
        self.gain_left = left.mean()
        return self.measure(picks)

    def measure(self, picks):
        assert np.isnan(self.known[picks]).all()
        self.known[picks] = self.truth[picks]
        return picks

    def lost(self):
        return (self.least(self.known) - self.least(self.truth)).mean()


def test_the_model_finds_what_the_same_number_of_random_picks_misses():
    guided, random = Trial(LAYERS), Trial(LAYERS)
    guided.scatter(2)
    guided.step(12)
    early_gain = guided.gain_left
    for _ in range(7):
        guided.step(12)
    random.scatter(10)
    assert guided.lost() < 0.015 < 0.08 < random.lost()
    assert guided.gain_left < early_gain / 4


def test_a_layer_that_runs_often_gets_more_measurements():
    trial = Trial([*LAYERS[:-1], replace(LAYERS[-1], count=100)])
    trial.scatter(2)
    counts = np.bincount(trial.space.layer_of[trial.step(12)])
    assert counts[-1] == counts.max() > 1


def test_dear_builds_keep_the_search_among_kernels_that_are_built():
    def new_builds(build_s):
        trial = Trial(LAYERS)
        built = trial.families[trial.scatter(2, families=8)]
        assert len(set(built)) == 8
        is_built = np.isin(np.arange(len(CONFIGS)), built)
        picks = trial.step(12, Prices(1e-3, np.where(is_built, 0, build_s)))
        return len(set(trial.families[picks]) - set(built))

    assert new_builds(1000.0) < new_builds(0.0) / 2


def test_configs_that_launch_the_same_kernel_are_known_as_copies():
    trial = Trial([Layer(Shape(1, 64, 64))])
    originals = np.flatnonzero(~trial.explorer.is_copy)
    assert [trial.space.config(each) for each in originals] == [c for c in CONFIGS if c.m0 == 1]


def test_a_round_does_not_pick_two_candidates_that_would_tell_the_same():
    covariance = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]) / 100
    shortlist = Shortlist(
        np.arange(3), np.array([0, 1, 1]), np.array([0, -0.001, -0.02]), covariance
    )
    assert shortlist.in_turn(np.ones(3), 2)[0].tolist() == [0, 2]


def test_the_gradient_is_that_of_the_likelihood():
    rng = np.random.default_rng(0)
    layers, blocks = rng.integers(4, size=(2, 20))
    values = np.column_stack([rng.normal(size=(4, 2))[layers], rng.normal(size=20)])
    bases = np.column_stack([np.ones(20), rng.random(20)]).astype("f4")
    points, targets = Points(values.astype("f4"), layers, blocks, bases), rng.normal(size=20)
    logs = rng.normal(size=15) / 5

    def likelihood(change):
        covariance = Covariance(logs + change, 3, 2).within(points)
        return multivariate_normal(cov=covariance).logpdf(targets)

    slopes = [(likelihood(step) - likelihood(-step)) / 2e-2 for step in 1e-2 * np.eye(len(logs))]
    gradient = Covariance(logs, 3, 2).likelihood_gradient(points, targets)
    assert gradient == pytest.approx(slopes, abs=2e-3)


def test_a_sure_prediction_gains_its_lead_or_nothing():
    gains = expected_gain(np.array([0.2, 0.0, -0.2]), np.zeros(3))
    np.testing.assert_allclose(gains, [0.2, 0, 0], atol=1e-6)
