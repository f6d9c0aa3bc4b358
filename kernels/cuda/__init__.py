"""CUDA kernels, run through CuPy: rows on a device in, the states of the CPU's kernels out.

They find no errors themselves. Whenever a result is not finite they raise `Declined`, and the CPU
takes those rows. Nothing imports this package until a call is given a CUDA array.
"""
