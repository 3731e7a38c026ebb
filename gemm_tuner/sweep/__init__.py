"""Measuring without losing anything: the journal, the coordinator and id ranges."""
