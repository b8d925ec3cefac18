"""Registers a plugin's ops as PyTorch custom ops. The only module that imports PyTorch.

ops = archload.torch.register("common_ops")
ops.rmsnorm(out, x, weight)  # also torch.ops.common_ops.rmsnorm
"""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable
from typing import Any

import torch

from . import _plugin
from ._errors import InvalidArgumentError
from ._op import ArgInfo, Op, OpInfo
from ._plugin import Plugin

__all__ = ["register"]

_lock = threading.Lock()
# By namespace and plugin name. PyTorch forgets the ops of a Library that is dropped.
_registered: dict[tuple[str, str], tuple[Plugin, Any]] = {}


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


def _default_text(arg: ArgInfo) -> str | None:
    """None if there is no default, or none that PyTorch's schemas can spell."""
    if arg.required or (isinstance(arg.default, float) and math.isinf(arg.default)):
        return None
    if not isinstance(arg.default, str):
        return repr(arg.default)
    if not (arg.default.isascii() and arg.default.isprintable()):
        return None
    return '"' + arg.default.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _has_tensors(info: OpInfo) -> bool:
    return any(arg.type == "Tensor" for arg in info.args)


def _schema(info: OpInfo) -> str:
    args: list[str] = []
    defaults_allowed = True  # in PyTorch, only after the last required argument
    for position, arg in reversed(list(enumerate(info.args))):
        kind = "SymInt" if arg.type == "int" else arg.type
        text = f"{kind}{f'(a{position}!)' * arg.written}{'?' * arg.optional} {arg.name}"
        default = _default_text(arg)
        defaults_allowed = defaults_allowed and default is not None
        args.insert(0, f"{text}={default}" if defaults_allowed else text)
    if not _has_tensors(info):
        args += ["*", "Device on"]
    return f"{info.name}({', '.join(args)}) -> ()"


def _kernel(op: Op, info: OpInfo) -> Callable[..., None]:
    written = [position for position, arg in enumerate(info.args) if arg.written]

    def with_tensors(*args: Any) -> None:
        op(*args)
        # So that autograd refuses a gradient that needs the values from before.
        for position in written:
            if position < len(args) and args[position] is not None:
                torch.autograd.graph.increment_version(args[position])

    def without_tensors(*args: Any, on: Any) -> None:
        op.on(on, stream=torch.cuda.current_stream(on) if on.type == "cuda" else None)(*args)

    return with_tensors if _has_tensors(info) else without_tensors


def _fake_kernel(*args: object, **kwargs: object) -> None:
    """An op only writes tensors that exist, so tracing has nothing to infer."""


def _define(plugin: Plugin, namespace: str, infos: list[OpInfo]) -> Any:
    schemas = [_schema(info) for info in infos]
    taken = [info.name for info in infos if hasattr(getattr(torch.ops, namespace), info.name)]
    if taken:
        raise InvalidArgumentError(
            f"torch.ops.{namespace} already has {', '.join(taken)}. Choose another namespace."
        )
    library = torch.library.Library(namespace, "FRAGMENT")
    for info, schema in zip(infos, schemas, strict=True):
        library.define(schema, tags=torch.Tag.pt2_compliant_tag)
        library.impl(info.name, _kernel(plugin.op(info.name), info), "CompositeExplicitAutograd")
        library.impl(info.name, torch.library.fallthrough_kernel, "Autograd")
        torch.library.register_fake(f"{namespace}::{info.name}", _fake_kernel, lib=library)
    return library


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
    with _lock:
        key = (namespace, plugin.name)
        if key not in _registered:
            _registered[key] = plugin, _define(plugin, namespace, plugin.ops())
        elif not plugin._selects_like(_registered[key][0]):
            raise InvalidArgumentError(
                f"torch.ops.{namespace} holds {plugin.name} as opened with other options. "
                "Choose another namespace."
            )
    return getattr(torch.ops, namespace)
