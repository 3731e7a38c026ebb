"""Measuring without losing anything: batches, time limits, blame and drift."""
