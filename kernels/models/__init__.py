"""The inner loops of generalised linear models and of the lasso."""
