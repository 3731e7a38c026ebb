"""Runs the cases of `profile` on an OpenCL device."""
