"""Sandwich covariances, tests and deletion diagnostics."""
