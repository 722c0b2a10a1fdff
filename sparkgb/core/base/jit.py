"""How kernels are compiled.

A kernel calls only kernels of its own file, because Numba's cache misses a change in another file (the
exceptions are `machine`, and `exact.exp_of` and `log_of`, whose results may never change). It allocates
nothing: without reference counts it compiles sooner and its helpers cost nothing to call.
"""

from collections.abc import Callable
from typing import Any

import numba

Function = Callable[..., Any]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile on first use: serial, without the GIL, and with strict IEEE arithmetic."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        try:
            compiled.enable_caching()
            compiled._cache._impl.locator.ensure_cache_path()  # from a zip, Numba only tries this on saving
        except (RuntimeError, OSError):
            compiled._cache.disable()  # no folder is writable, so each process compiles for itself
    return compiled


def inline(function: Function) -> Function:
    """A helper that only kernels call, so it needs no Python entry point and no cache of its own."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
