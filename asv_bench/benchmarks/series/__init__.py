"""Rows that come in order: windows, streams and batches."""
