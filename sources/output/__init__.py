"""Where the results for each row go."""
