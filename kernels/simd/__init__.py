"""Explicit vectors and pointers for Numba: the only code that speaks LLVM."""
