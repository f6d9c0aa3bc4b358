"""The rows that one task works on."""
