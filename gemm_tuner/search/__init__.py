"""Choosing what to measure."""
