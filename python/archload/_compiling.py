"""What code that torch.compile traces needs before PyTorch's bridge is imported."""

from __future__ import annotations

import itertools
from weakref import WeakValueDictionary

from . import _imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._types import OpenPlugin

_plugins: WeakValueDictionary[str, OpenPlugin] = WeakValueDictionary()
_numbers = itertools.count()


def is_compiling() -> bool:
    ask = getattr(getattr(_imported.torch, "compiler", None), "is_dynamo_compiling", None)
    return ask is not None and ask()


def key_of(plugin: OpenPlugin) -> str:
    """A constant from which `find` gets it back. Compiled code is good while that is the same."""
    key = str(next(_numbers))
    _plugins[key] = plugin
    return key


def find(key: str) -> OpenPlugin:
    return _plugins[key]
