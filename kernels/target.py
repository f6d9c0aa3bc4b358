"""The vector width and tile shape for the processor that Numba compiles for."""

import platform

from llvmlite import binding
from numba.core import codegen, config

_features = config.CPU_FEATURES if config.CPU_FEATURES is not None else codegen.get_host_cpu_features()
_flags = _features.split(",")

CPU = f"{config.CPU_NAME or binding.get_host_cpu_name()} {_features}"
LANES = 8 if "+avx512f" in _flags else 4 if {"+avx", "+avx2"} & set(_flags) else 2
REGISTERS = 32 if LANES == 8 or platform.machine().lower() in ("aarch64", "arm64") else 16
LINE = 64  # bytes in a cache line

# A tile of tall x wide sums, with tall + 1 operands, must fit the registers. The small one wastes
# least at the edges of a small matrix. The large one loads least from the second-level cache.
SMALL_TILE, LARGE_TILE = ((4, 4), (3, 8)) if REGISTERS == 32 else ((3, 4), (3, 4))
