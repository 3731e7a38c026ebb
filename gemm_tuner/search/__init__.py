"""Chooses what to measure. Only `run` and `finals` drive a session; the rest sees plain data."""
