"""Memory beside a page that faults when touched, and a way to give every kernel nothing else."""

import ctypes
import functools
import mmap
import threading

import numpy as np
from llvmlite import binding

PAGE, LINE = mmap.PAGESIZE, 64
_library = functools.cache(ctypes.CDLL)


class Fences:
    def __init__(self):
        self.at_end = True  # whether arrays end at a protected page, or start at one
        self.unreached = set()  # the kernels that have not been called
        self._allocated = {}
        self._copying = threading.Lock()  # a copy of what another thread writes back can be half a value

    def room(self, size):
        pages = -(-size // PAGE)
        memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * PAGE), np.uint8)
        for fence in (memory[:PAGE], memory[-PAGE:]):
            assert _library(None).mprotect(ctypes.c_void_p(fence.ctypes.data), ctypes.c_size_t(PAGE), 0) == 0
        start = len(memory) - PAGE - size if self.at_end else PAGE
        return memory[start : start + size]

    def copy(self, array, order="C"):
        fenced = self.room(array.nbytes).view(array.dtype).reshape(array.shape, order=order)
        fenced[...] = array
        return fenced

    def install(self):
        """Fence the arguments and the work space of all kernels. None may have been imported yet."""
        from chanford.kernels import jit

        entry = jit.entry
        jit.entry = lambda function: self._with_fenced_arguments(entry(function))
        size, address = ctypes.c_size_t, ctypes.c_void_p
        self._hooks = {
            "calloc": ctypes.CFUNCTYPE(address, size, size)(self._calloc),
            "free": ctypes.CFUNCTYPE(None, address)(self._free),
        }
        for name, hook in self._hooks.items():
            binding.add_symbol(name, ctypes.cast(hook, address).value)

    def _calloc(self, count, size):
        """Of what `allocate` asks for, it uses a line for its own purposes and leaves the last double."""
        memory = self.room(-(-(count - 1) * size // LINE) * LINE)
        self._allocated[memory.ctypes.data] = memory
        return memory.ctypes.data

    def _free(self, address):
        del self._allocated[address]

    @property
    def leaks(self):
        return len(self._allocated)

    def _with_fenced_arguments(self, kernel):
        self.unreached.add(name := f"{kernel.__module__}.{kernel.__name__}")

        @functools.wraps(kernel)
        def call(*arguments):
            self.unreached.discard(name)
            flat = [each for a in arguments for each in (a if hasattr(a, "_make") else [a])]
            arrays = [a for a in flat if isinstance(a, np.ndarray)]
            with self._copying:
                copies = {id(a): (a, a.copy(), self.copy(a, "F" if np.isfortran(a) else "C")) for a in arrays}
            result = kernel(*(_swapped(a, copies) for a in arguments))
            with self._copying:  # only what changed, since arguments may overlap or be read-only
                for array, before, after in copies.values():
                    if (changed := before.view(bits := f"u{array.itemsize}") != after.view(bits)).any():
                        np.copyto(array, after, where=changed)
            return result

        return call


def _swapped(argument, copies):
    if hasattr(argument, "_make"):
        return argument._make(_swapped(each, copies) for each in argument)
    return copies[id(argument)][2] if id(argument) in copies else argument
