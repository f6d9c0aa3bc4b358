"""Compressed sparse rows, in time that follows their stored entries."""
