"""Registers a plugin's ops as PyTorch custom ops.

ops = archload.torch.register("common_ops")
ops.rmsnorm(out, x, weight)  # also torch.ops.common_ops.rmsnorm
"""

from __future__ import annotations

from typing import Any

import torch

from . import _plugin
from ._errors import InvalidArgumentError
from ._plugin import Plugin
from ._torch import registry

__all__ = ["register"]


def register(plugin: Plugin | str, namespace: str | None = None) -> Any:
    """Registers every op of a plugin and returns `torch.ops.NAMESPACE`.

    The namespace is the plugin's name by default. Registering again changes nothing. An op without
    tensors gains the keyword `on`, for its device.
    """
    if isinstance(plugin, str):
        plugin = _plugin.open(plugin)
    namespace = plugin.name if namespace is None else namespace
    if not (namespace.isidentifier() and namespace.isascii()):
        raise InvalidArgumentError(f"The namespace {namespace!r} is not an identifier.")
    registry.register(plugin, namespace)
    return getattr(torch.ops, namespace)
