"""The file that holds a saved state."""
