"""Measures every experiment of a numbered plan."""
