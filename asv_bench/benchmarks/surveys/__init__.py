"""Every call, on many shapes and kinds of input."""
