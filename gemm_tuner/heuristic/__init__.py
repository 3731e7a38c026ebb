"""Fitting and evaluating the decision tree."""
