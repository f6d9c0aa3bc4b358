"""Paths, globs and folders as streams."""
