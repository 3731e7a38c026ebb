"""Our own kernels on an OpenCL device, here or through the agent."""
