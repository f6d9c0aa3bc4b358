"""What every accumulator shares."""
