"""The append-only record of what was measured, on what, and why."""
