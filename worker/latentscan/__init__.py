"""Find indirect prompt injection in documents. Names load on first use, to keep `import latentscan` quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from latentscan.client import AsyncClient, Client
    from latentscan.document import Document, File, Receipt, Unreadable, content_hash
    from latentscan.errors import (
        EnqueueError,
        InvalidDocument,
        LatentscanError,
        QueueFull,
        QueueUnavailable,
    )
    from latentscan.result import Result, Span, WaitTimeout
    from latentscan.scanner import Scanner

__all__ = [
    "AsyncClient",
    "Client",
    "Document",
    "EnqueueError",
    "File",
    "InvalidDocument",
    "LatentscanError",
    "QueueFull",
    "QueueUnavailable",
    "Receipt",
    "Result",
    "Scanner",
    "Span",
    "Unreadable",
    "WaitTimeout",
    "content_hash",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module_name in ("errors", "document", "result", "client", "scanner"):  # lightest first
            if hasattr(module := import_module(f"latentscan.{module_name}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'latentscan' has no attribute {name!r}")
