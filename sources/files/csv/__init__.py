"""CSV files. PyArrow parses them; this package finds their table, and refuses what is ambiguous."""
