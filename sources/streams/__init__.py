"""Arguments that arrive in pieces, other than files."""
