"""The `chanford` command."""
