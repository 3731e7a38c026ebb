"""Chooses what to measure. `explorer` and its model see only arrays; `bench` has the session."""
