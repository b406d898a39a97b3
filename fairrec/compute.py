"""Runs hot loops as serial numba kernels that release the GIL, and spreads them over threads.

numba's own `parallel=True` is not used, because on some platforms it aborts the process when two
threads enter it.
"""

import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba
import scipy.linalg  # noqa: F401 (`serial_blas` can limit SciPy's BLAS only once it is loaded)
from threadpoolctl import ThreadpoolController

from fairrec import kernel_cache
from fairrec.progress import checked

In = TypeVar("In")
Out = TypeVar("Out")

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_config: Any = numba.config  # its settings are made at run time, where mypy cannot see them
_config_lock = threading.RLock()


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that compiles a function with numba, on its first call.

    The kernel releases the GIL, and divides by zero as NumPy does. Its machine code is kept for
    later processes if `kernel_cache` finds a folder that can be written.

    Args:
        options: Further options of `numba.njit`, such as `forceinline=True`.
    """
    jit: Any = partial(numba.njit, **_OPTIONS, **options)

    def decorate(function: Callable[..., Any]) -> Any:
        module, source = function.__module__, Path(inspect.getfile(function))
        with _config_lock:
            folder = kernel_cache.folder_for(module, source, _config.CACHE_DIR)
            if folder and not _config.DISABLE_JIT:
                # If numba cannot use our folder, it raises, or takes one that could go stale.
                with _caching_in(folder), suppress(RuntimeError):
                    cached = jit(cache=True)(function)
                    if Path(cached.stats.cache_path).is_relative_to(folder):
                        return cached
        return jit()(function)

    return decorate


@contextmanager
def _caching_in(folder: Path) -> Iterator[None]:
    """Point numba at a folder within this block only, so that other code's caches do not move.

    numba reads the setting once for each function, when the function is decorated.
    """
    previous, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
    try:
        yield
    finally:
        _config.CACHE_DIR = previous


vectorised = partial(kernel, fastmath={"reassoc", "contract", "arcp", "nsz"})
"""Like `kernel`, but the compiler may reorder sums. Infinities and NaN keep their meaning."""


def spread(work: Callable[[In], Out], inputs: Sequence[In], threads: int) -> list[Out]:
    """Call `work` on each input, and return the results in the order of the inputs.

    Args:
        work: A function of one input. It should spend its time in code that releases the GIL.
        inputs: The pieces of work. Each starts at a checkpoint, where it can be cancelled.
        threads: The most calls that run at once. Results never depend on it.
    """
    work = checked(work)
    if threads <= 1 or len(inputs) <= 1:
        return [work(each) for each in inputs]
    return list(_pools.of_size(threads).map(work, inputs))


class _Pools(threading.local):
    """Each calling thread has its own pools, so that no audit waits behind another's inputs."""

    def __init__(self) -> None:
        self.of_size = cache(partial(ThreadPoolExecutor, thread_name_prefix="fairrec"))


_pools = _Pools()


@cache
def _blas() -> ThreadpoolController:
    """Find the BLAS libraries that are loaded, among which are NumPy's and SciPy's."""
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """BLAS has one limit for the whole process, so only the last audit to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._inside, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit.enter_context(_blas().limit(limits=1))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.close()


serial_blas = _SerialBlas()
"""Inside this context BLAS uses one thread, so that it does not compete with fairrec's threads."""
