"""An accumulator for each key."""
