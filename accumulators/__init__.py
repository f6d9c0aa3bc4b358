"""Mergeable state, and what is read from it."""
