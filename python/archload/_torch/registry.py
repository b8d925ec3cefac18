"""Which plugins' ops are in which of PyTorch's namespaces."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any, NamedTuple

import torch

from .. import _core
from .._errors import InvalidArgumentError, UnusableError
from .._types import OpenPlugin
from .custom_ops import CustomOp
from .kernels import Kernels


class _Registration(NamedTuple):
    fingerprint: str
    ops: dict[str, CustomOp]
    libraries: list[Any]  # PyTorch forgets the ops of a Library that is dropped


_lock = threading.Lock()
# By namespace and plugin name.
_registered: dict[tuple[str, str], _Registration] = {}


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_lock)


def _define(plugin: OpenPlugin, namespace: str) -> _Registration:
    ops = {info.name: CustomOp(plugin, info.name) for info in plugin.ops() if not info.unreadable}
    forms = [form for op in ops.values() for form in op.forms]
    names = [form.name for form in forms if "." not in form.name]
    if taken := [name for name in names if hasattr(getattr(torch.ops, namespace), name)]:
        raise InvalidArgumentError(
            f"torch.ops.{namespace} already has {', '.join(taken)}. Choose another namespace."
        )
    plugin._handle.register_in_pytorch(namespace)
    library = torch.library.Library(namespace, "FRAGMENT")
    kernel_library = torch.library.Library(f"{namespace}_kernels", "FRAGMENT")
    mark = f"archload-{_core.version}-{namespace}-{plugin._fingerprint()}"
    bodies = {name: (op.binder, op.body.run) for name, op in ops.items()}
    for op in ops.values():
        op.body.attach(Kernels(kernel_library, op.binder, mark), bodies.get)
    for form in forms:
        form.define(library)
    return _Registration(plugin._fingerprint(), ops, [library, kernel_library])


def _registration(plugin: OpenPlugin, namespace: str) -> _Registration:
    """What is there under the plugin's name, which is this plugin if there was nothing."""
    key = namespace, plugin.name
    with _lock:
        if key not in _registered:
            _registered[key] = _define(plugin, namespace)
        return _registered[key]


def _shared_namespace(plugin: OpenPlugin) -> str:
    return "archload_" + plugin.name.replace("-", "_")


def _own_namespace(plugin: OpenPlugin) -> str:
    """No other code or options can have this name, in any process."""
    return f"{_shared_namespace(plugin)}_{plugin._fingerprint()[:12]}"


def register(plugin: OpenPlugin, namespace: str) -> None:
    if _registration(plugin, namespace).fingerprint != plugin._fingerprint():
        raise InvalidArgumentError(
            f"torch.ops.{namespace} holds {plugin.name} with other code or other options. "
            "Choose another namespace."
        )
    _registration(plugin, _own_namespace(plugin))  # for the programs that were exported with it


def traced_op(plugin: OpenPlugin, name: str) -> CustomOp:
    """The op that PyTorch sees for a call of `plugin.NAME`."""
    if unreadable := plugin._info(name).unreadable:
        raise UnusableError(f"{plugin.name}.{name}: needs a newer archload: {unreadable}")
    if plugin._torch_namespace:
        found: _Registration | None = _registration(plugin, plugin._torch_namespace)
    else:
        found = _registered.get((_shared_namespace(plugin), plugin.name))
    if found is None or found.fingerprint != plugin._fingerprint():
        found = _registration(plugin, _own_namespace(plugin))
    return found.ops[name]
