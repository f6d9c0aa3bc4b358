"""The kernels that users call from their own Numba code."""
