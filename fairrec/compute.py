"""How hot loops run: serial numba kernels that release the GIL, spread over threads by us.

numba's own `parallel=True` aborts the process when two threads enter it on some platforms.
"""

import hashlib
import inspect
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from threadpoolctl import ThreadpoolController

from fairrec.progress import checked

In = TypeVar("In")
Out = TypeVar("Out")

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _MachineCode(FunctionCache):
    """numba's cache, without the fifth of a second that it takes to start the whole compiler.

    Saved code needs only the runtime. If there is none, compiling starts the rest by itself.
    """

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        """numba watches only a kernel's own file, though it builds in what that calls elsewhere."""
        return super()._index_key(sig, codegen), _hash_of_callees(self._py_func.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with suppress(OSError):
            try:
                return self._load_overload(sig, target_context)
            except (ImportError, AttributeError):  # an older release saved it, with types now gone
                self.flush()


@cache
def _hash_of_callees(module: str) -> str:
    """Of the other files whose kernels or intrinsics this module imports, directly or not."""
    found, waiting = {module}, [module]
    while waiting:
        for value in list(vars(sys.modules[waiting.pop()]).values()):
            if isinstance(value, Dispatcher | _Intrinsic) and value.__module__ not in found:
                found.add(value.__module__)
                waiting.append(value.__module__)
    files = (inspect.getfile(sys.modules[name]) for name in sorted(found - {module}))
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator that compiles a function, and keeps the machine code if it can be written."""

    def compiled(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**_OPTIONS, **options)(function)
        with suppress(RuntimeError):  # numba found no folder that this user may write to
            dispatcher._cache = _MachineCode(function)
        return dispatcher

    return compiled


vectorised = partial(kernel, fastmath={"reassoc", "contract", "arcp", "nsz"})
"""A kernel whose sums may be reordered. Infinities and NaN keep their meaning."""


def spread(work: Callable[[In], Out], inputs: Sequence[In], threads: int) -> list[Out]:
    """`work` on each input, in order. Results never depend on `threads`."""
    work = checked(work)
    if threads <= 1 or len(inputs) <= 1:
        return [work(each) for each in inputs]
    return list(_pools.of_size(threads).map(work, inputs))


class _Pools(threading.local):
    """Each thread has its own, so that no audit waits behind another's inputs."""

    def __init__(self) -> None:
        self.of_size = cache(partial(ThreadPoolExecutor, thread_name_prefix="fairrec"))


_pools = _Pools()


def warm_up(with_scipy: bool) -> None:
    """Start numba's runtime, and perhaps SciPy, in the background while Arrow reads files."""

    def start() -> None:
        with global_compiler_lock:
            rtsys.initialize(cpu_target.target_context)
            import_module("numba.np.arrayobj")  # saved kernels that make arrays refer to it
        _blas()
        if with_scipy:
            import_module("scipy.special")

    threading.Thread(target=start, name="fairrec-warm-up").start()


@cache
def _blas() -> ThreadpoolController:
    """NumPy's BLAS, and SciPy's too, unless that is sure to start with one thread."""
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        import_module("scipy.special")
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
"""Inside this context, BLAS does not compete with our own threads."""
