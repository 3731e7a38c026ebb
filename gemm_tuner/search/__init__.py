"""Chooses what to measure. `explorer` and its model see only arrays; `measurer` has the session."""
