"""A state for each key or fold."""
