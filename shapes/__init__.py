"""Shapes of well-known networks."""
