"""Requests in, observations out."""
