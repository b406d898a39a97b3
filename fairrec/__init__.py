"""Audit a recommender: differences between groups, concentration, and the cost of a remedy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairrec.api import Audit, run_audit, run_spec
    from fairrec.base import InputError
    from fairrec.data.demo import demo_frames
    from fairrec.quick import list_metrics
    from fairrec.shipping.reranker import Reranker

__version__ = "0.3.0"
__all__ = [
    "Audit",
    "InputError",
    "Reranker",
    "demo_frames",
    "list_metrics",
    "run_audit",
    "run_spec",
]
_HOMES = {
    "InputError": "base",
    "Reranker": "shipping.reranker",
    "demo_frames": "data.demo",
    "list_metrics": "quick",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `fairrec --help` does not wait for pandas and numba."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"fairrec.{_HOMES.get(name, 'api')}"), name)
