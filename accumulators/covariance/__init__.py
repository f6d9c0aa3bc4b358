"""Means, variances and covariance matrices, and what is read from them."""
