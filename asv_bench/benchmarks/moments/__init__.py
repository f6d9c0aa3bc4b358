"""Means, covariances and what is read from them."""
