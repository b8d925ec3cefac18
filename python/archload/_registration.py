"""Which plugins' ops are in which of PyTorch's namespaces."""

from __future__ import annotations

import itertools
import os
import sys
import threading
from typing import Any, NamedTuple

import torch

from ._custom_ops import CustomOp
from ._errors import InvalidArgumentError
from ._plugin import Plugin


class _Registration(NamedTuple):
    plugin: Plugin
    ops: dict[str, CustomOp]
    library: Any  # PyTorch forgets the ops of a Library that is dropped


_lock = threading.Lock()
# By namespace and plugin name.
_registered: dict[tuple[str, str], _Registration] = {}


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_lock)


def _define(plugin: Plugin, namespace: str) -> _Registration:
    ops = {info.name: CustomOp(plugin, info.name) for info in plugin.ops() if not info.unreadable}
    forms = [form for op in ops.values() for form in op.forms]
    names = [form.name for form in forms if "." not in form.name]
    taken = [name for name in names if hasattr(getattr(torch.ops, namespace), name)]
    if taken:
        raise InvalidArgumentError(
            f"torch.ops.{namespace} already has {', '.join(taken)}. Choose another namespace."
        )
    library = torch.library.Library(namespace, "FRAGMENT")
    for form in forms:
        form.define(library)
    return _Registration(plugin, ops, library)


def register(plugin: Plugin, namespace: str) -> None:
    with _lock:
        key = (namespace, plugin.name)
        if key not in _registered:
            _registered[key] = _define(plugin, namespace)
        elif not plugin._selects_like(_registered[key].plugin):
            raise InvalidArgumentError(
                f"torch.ops.{namespace} holds {plugin.name} as opened with other options. "
                "Choose another namespace."
            )


def custom_ops_for(plugin: Plugin) -> dict[str, CustomOp]:
    """For a tracer. The namespace is the plugin's own, numbered if other options hold that."""
    with _lock:
        for number in itertools.count(1):
            key = (plugin._torch_namespace + f"_{number}" * (number > 1), plugin.name)
            if key not in _registered:
                _registered[key] = _define(plugin, key[0])
            if plugin._selects_like(_registered[key].plugin):
                break
        return _registered[key].ops
