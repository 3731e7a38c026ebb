"""Tune OpenCL GEMM kernels for Arm Compute Library. The Python API is `gemm_tuner.api`."""
