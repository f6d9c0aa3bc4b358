"""What fits say about themselves."""
