"""Regressions, and their errors."""
