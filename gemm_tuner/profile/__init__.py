"""Times and verifies single operations: GEMM, convolution and sparse GEMM."""
