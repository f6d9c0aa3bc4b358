"""A state for each window of a series."""
