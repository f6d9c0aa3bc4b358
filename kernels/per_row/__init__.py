"""A result for each row: predictions, residuals, leverage and distances."""
