"""The Python API: each command's function, and the types that they take."""

from gemm_tuner.export.confirm import Confirmation, confirm
from gemm_tuner.export.folder import export
from gemm_tuner.export.query import query
from gemm_tuner.export.summary import ExportedLayer, ExportSummary, Reason
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.model import Model, load_model, save_model
from gemm_tuner.heuristic.train import Training, train
from gemm_tuner.inputs.configs import read_configs, shipped_configs
from gemm_tuner.inputs.layers import read_layers, shapes
from gemm_tuner.inputs.shipped import shipped_networks
from gemm_tuner.measure.dry_run import DryRun
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.experiment import (
    Config,
    DataType,
    Experiment,
    Layer,
    Shape,
    Strategy,
    Variant,
)
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import (
    Build,
    Launch,
    Observation,
    Purpose,
    Request,
    Setup,
    Status,
    Timing,
    TunerMode,
)
from gemm_tuner.profile.problems import Conv, Gemm, SparseGemm
from gemm_tuner.profile.run import Profile, profile
from gemm_tuner.program.verify import verify
from gemm_tuner.report.compare import compare
from gemm_tuner.report.comparison import Comparison
from gemm_tuner.report.page import report
from gemm_tuner.report.stats import stats
from gemm_tuner.report.verdict import Verdict
from gemm_tuner.results.gains import Gains, gains
from gemm_tuner.results.listing import results
from gemm_tuner.results.ranking import winners
from gemm_tuner.results.sources import load_one, load_results
from gemm_tuner.results.table import Results, configs_of
from gemm_tuner.results.verification import Verification
from gemm_tuner.runners.base import Capabilities, Runner, RunnerCrashed, RunnerLost
from gemm_tuner.runners.choice import Parallel, RunnerChoice
from gemm_tuner.runners.devices import Inventory, devices
from gemm_tuner.sweep.plan import Plan, plan_sweep
from gemm_tuner.sweep.preview import dry_run, list_experiments
from gemm_tuner.sweep.run import SweepSummary, sweep
from gemm_tuner.tune.run import tune
from gemm_tuner.tune.tuning import TunedDevice, Tuning

__all__ = [
    "Build",
    "Capabilities",
    "Comparison",
    "Config",
    "Confirmation",
    "Conv",
    "Cover",
    "DataType",
    "Device",
    "DryRun",
    "Experiment",
    "ExportSummary",
    "ExportedLayer",
    "Gains",
    "Gemm",
    "InputError",
    "Inventory",
    "Launch",
    "Layer",
    "Model",
    "Observation",
    "Parallel",
    "Plan",
    "Profile",
    "Purpose",
    "Reason",
    "Request",
    "Results",
    "Role",
    "Runner",
    "RunnerChoice",
    "RunnerCrashed",
    "RunnerLost",
    "Setup",
    "Shape",
    "SparseGemm",
    "Status",
    "Strategy",
    "SweepSummary",
    "Timing",
    "Training",
    "TunedDevice",
    "TunerError",
    "TunerMode",
    "Tuning",
    "Variant",
    "Verdict",
    "Verification",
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
    "verify",
    "winners",
]
