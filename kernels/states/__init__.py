"""States: the flat arrays that hold a statistic, and how they merge, step and fade."""
