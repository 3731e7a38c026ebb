"""A small program on a board that calls C functions for us, and knows nothing else."""
