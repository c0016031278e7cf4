"""How kernels are compiled.

Numba's cache notices edits to a kernel's own file only, so kernels that call each other share a file.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def _compile(function: F, **options: Any) -> F:
    options.update(nogil=True, error_model="numpy")
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # nowhere to write the cache: a read-only install and home
        return cast(F, numba.njit(**options)(function))


def kernel(function: F) -> F:
    """Single-threaded and free of the GIL: the caller decides what runs in parallel."""
    return _compile(function)


def summing_kernel(function: F) -> F:
    """A kernel whose sums may be regrouped into vector lanes. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract"})
