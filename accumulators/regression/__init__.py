"""`Regression` and `Leverage`."""
