"""Doing real work while torch.compile traces the code around it, without importing PyTorch."""

from __future__ import annotations

import sys
from weakref import WeakValueDictionary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., None])

_objects: WeakValueDictionary[str, Any] = WeakValueDictionary()


def is_compiling() -> bool:
    ask = getattr(sys.modules.get("torch.compiler"), "is_dynamo_compiling", None)
    return ask is not None and ask()


def runs_while_compiling(function: Function) -> Function:
    """As torch.compiler.assume_constant_result. The function can take only constants."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def key_of(thing: object) -> str:
    """A constant from which `find` gets the thing back."""
    key = str(id(thing))
    _objects[key] = thing
    return key


def find(key: str) -> Any:
    return _objects[key]
