"""Least squares in one call."""
