"""Real work while torch.compile traces the code around it.

Such work can take and give only constants. So what it makes becomes an attribute of a module, where
the compiler finds it by name, and never sees a dictionary change under it.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

import torch

from .._compiling import find
from .registry import traced_op

_made = ModuleType("archload_made_while_compiling")


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _make_op(plugin_key: str, name: str) -> str:
    attribute = f"op_{plugin_key}_{name}"
    vars(_made).setdefault(attribute, find(plugin_key).op(name))
    return attribute


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _make_custom_op(plugin_key: str, name: str) -> str:
    op = traced_op(find(plugin_key), name)
    attribute = f"custom_op_{id(op)}"
    setattr(_made, attribute, op)
    return attribute


def op_named(plugin_key: str, name: str) -> Any:
    return getattr(_made, _make_op(plugin_key, name))


def call(plugin_key: str, name: str, args: Any, kwargs: Any) -> Any:
    op = getattr(_made, _make_custom_op(plugin_key, name))
    return op.call(op.binder.bind(args, kwargs))
