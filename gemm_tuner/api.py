"""The Python API: each command's function, and the types that they take."""

from gemm_tuner.export.confirm import confirm
from gemm_tuner.export.folder import export
from gemm_tuner.export.query import query
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.model import Model, load_model, save_model
from gemm_tuner.heuristic.train import train
from gemm_tuner.inputs.configs import read_configs, shipped_configs
from gemm_tuner.inputs.layers import read_layers, shapes
from gemm_tuner.inputs.shipped import shipped_networks
from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.experiment import Config, DataType, Layer, Shape, Strategy, Variant
from gemm_tuner.problem.measurement import Build, Timing, TunerMode
from gemm_tuner.profile.problems import Conv, Gemm, SparseGemm
from gemm_tuner.profile.run import profile
from gemm_tuner.report.compare import compare
from gemm_tuner.report.page import report
from gemm_tuner.report.stats import stats
from gemm_tuner.results.gains import gains
from gemm_tuner.results.listing import results
from gemm_tuner.results.sources import load_one, load_results
from gemm_tuner.results.table import Results, configs_of
from gemm_tuner.results.winners import winners
from gemm_tuner.runners.choice import Parallel, RunnerChoice
from gemm_tuner.runners.devices import devices
from gemm_tuner.sweep.plan import plan_sweep
from gemm_tuner.sweep.preview import dry_run, list_experiments
from gemm_tuner.sweep.run import sweep
from gemm_tuner.tune.run import tune

__all__ = [
    "Build",
    "Config",
    "Conv",
    "Cover",
    "DataType",
    "Gemm",
    "InputError",
    "Layer",
    "Model",
    "Parallel",
    "Results",
    "RunnerChoice",
    "Shape",
    "SparseGemm",
    "Strategy",
    "Timing",
    "TunerError",
    "TunerMode",
    "Variant",
    "compare",
    "configs_of",
    "confirm",
    "devices",
    "dry_run",
    "export",
    "gains",
    "list_experiments",
    "load_model",
    "load_one",
    "load_results",
    "plan_sweep",
    "profile",
    "query",
    "read_configs",
    "read_layers",
    "report",
    "results",
    "save_model",
    "shapes",
    "shipped_configs",
    "shipped_networks",
    "stats",
    "sweep",
    "train",
    "tune",
    "winners",
]
