"""The features that the search shares with the heuristic."""

from gemm_tuner.problem.features import Features, Flags, Floats, Floats32, Indices, Kind, describe

__all__ = ["Features", "Flags", "Floats", "Floats32", "Indices", "Kind", "describe"]
