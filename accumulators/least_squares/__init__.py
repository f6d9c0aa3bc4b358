"""The triangular factor of a regression, and its solution."""
