"""Fixed effects: sums by level, the system that links the levels, and their leverage."""
