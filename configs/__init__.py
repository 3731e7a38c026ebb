"""Candidate configs."""
