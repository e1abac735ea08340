"""The one way to compile a kernel.

numba's disk cache notices only edits to a kernel's own file, so a kernel may call only kernels defined beside it.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Array: TypeAlias = NDArray[Any]
P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

# Reordering sums lets loops vectorise. The flags that assume no NaN stay off, because NaN means "missing" here.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_POOL = "kernel-pool"


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """numba imports its whole compiler before it loads cached code. A kernel over numbers needs only its runtime."""

    def load_overload(self, signature: object, context: object) -> object:
        with suppress(OSError, ImportError, AttributeError):  # numba does not promise these names
            from numba.core.runtime import rtsys

            rtsys.initialize(context)
            return self._load_overload(signature, context)
        return super().load_overload(signature, context)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on first use and keep the machine code on disk, where it can. It runs without the GIL."""
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath=_FAST_MATH)(function)
    with suppress(RuntimeError):  # There is no folder to write to.
        compiled._cache = (_QuickCache if function.__module__.startswith("pipeline.") else FunctionCache)(function)
    return cast("Callable[P, R]", compiled)


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map over `items`, in order, on the thread budget. A map inside a map keeps to its own thread."""
    work = list(items)
    budget = os.environ.get("OMP_NUM_THREADS", "")
    threads = min(len(work), int(budget) if budget.isdecimal() else numba.config.NUMBA_NUM_THREADS)
    if threads <= 1 or threading.current_thread().name.startswith(_POOL):
        return [function(item) for item in work]
    with _libraries(len(sys.modules)).limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads, _POOL) as pool:
        return list(pool.map(function, work))


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """BLAS would start threads inside each of ours. Finding it is slow, so that is redone only after an import."""
    return ThreadpoolController()
