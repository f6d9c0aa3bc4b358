"""What is read from a covariance matrix: its roots, its inverse and its principal components."""
