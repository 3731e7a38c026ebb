"""Our own kernels on a local OpenCL device."""
