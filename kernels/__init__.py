"""Numba kernels: arrays in, arrays out."""

if __name__ != "chanford.kernels":
    # Numba's cache records module names, so a second name would poison it.
    raise ImportError("import this package as chanford.kernels, after installing the project")
