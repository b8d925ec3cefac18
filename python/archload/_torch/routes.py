"""Where the calls go that an op's native part cannot finish by itself."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch

from .._binding import Binder, Kwargs, Run, Values
from .._errors import InvalidArgumentError
from .._frameworks import dtype_name, is_symbolic, plain_number
from .._native_op import NativeOp
from . import private
from .calls import Caller
from .outputs import as_dtype, device_of
from .registry import traced_op
from .tensors import READ_ONLY, replace_tensors, stream_object, tensors_in

_PYTHON_TYPES: dict[str, Any] = {
    "Tensor": torch.Tensor,
    "bool": (bool, torch.SymBool),
    "int": (int, torch.SymInt),
    "float": (int, float, torch.SymInt, torch.SymFloat),
    "str": str,
    "dtype": torch.dtype,
}


def is_read_only(value: object) -> bool:
    return any(isinstance(tensor, READ_ONLY) for tensor in tensors_in(value))


def _for_pytorch(kind: str, value: Any) -> Any:
    """The value as the dispatcher takes it. Raises TypeError if it would not."""
    if kind.endswith("[]") and isinstance(value, (list, tuple)):
        return [_for_pytorch(kind[:-2], item) for item in value]
    if kind == "dtype":
        value = as_dtype(dtype_name(value) or value)
    elif kind in ("bool", "int", "float") and not isinstance(value, (int, float, torch.Tensor)):
        value = value if is_symbolic(value) else plain_number(value)
    if not isinstance(value, _PYTHON_TYPES.get(kind, ())) or (type(value) is bool) > (
        kind == "bool"
    ):
        raise TypeError(type(value).__name__)
    return value


class Routes:
    def __init__(self, op: NativeOp) -> None:
        self._plugin, self._binder = op._plugin, op._binder
        self._device, self._stream, self._is_placed = op._device, op._stream, op._is_placed

    def call_watched(self, values: Values) -> Any:
        """Through the dispatcher, which cannot take a placed op or another framework's array."""
        binder = self._binder
        values = self.without_read_only_wrappers(values)
        problem = "an op that on() has placed cannot be traced. Leave that out" * self._is_placed
        converted = list(values)
        for place, arg in enumerate(binder.info.args):
            if values[place] is None and (arg.optional or place in (*binder.outputs, binder.seed)):
                continue
            try:
                converted[place] = _for_pytorch(arg.type, values[place])
            except TypeError as error:
                problem = f"{arg.name!r} must be PyTorch's {arg.type} to be traced, not {error}"
        if not problem:
            return traced_op(self._plugin, binder.info.name).call(tuple(converted))
        if private.is_tracing():
            raise InvalidArgumentError(f"{binder.title}: {problem}")
        with self._on_its_stream(values):
            return self._caller.call(values, self._untracked)

    def gradient_route(self) -> Callable[[Values, Kwargs], Any]:
        """For calls of plain tensors that nothing but autograd watches."""
        route = self._caller.recorder.route(self._untracked)
        if self._stream is None:
            return route

        def on_its_stream(args: Values, kwargs: Kwargs) -> Any:
            with self._on_its_stream((*args, *kwargs.values())):
                return route(args, kwargs)

        return on_its_stream

    def without_read_only_wrappers(self, values: Values) -> Values:
        for place in self._binder.written:
            if is_read_only(values[place]):
                raise self._binder.refusal(place, "is read-only, and the op writes it")

        def unwrap(tensor: torch.Tensor) -> torch.Tensor:
            with private.without_torch_function():
                return tensor.as_subclass(torch.Tensor) if isinstance(tensor, READ_ONLY) else tensor

        return tuple(
            replace_tensors(each, unwrap) if is_read_only(each) else each for each in values
        )

    @cached_property
    def _untracked(self) -> Run:
        name = self._binder.info.name
        return self._binder.by_position(NativeOp(self._plugin, name, self._device, self._stream))

    @cached_property
    def _caller(self) -> Caller:
        return Caller(self._binder, self._find_backward)

    def _find_backward(self, name: str) -> tuple[Binder, Run] | None:
        op = self._plugin.op(name)
        if op._binder.info.unreadable:
            return None
        op = type(op)(self._plugin, name, self._device)
        return op._binder, op._binder.by_position(op)

    def _on_its_stream(self, values: Values) -> Any:
        """So that casts, seeds and the backward pass follow the op to a stream that it names."""
        device = device_of(values)
        if self._stream is None or device is None or device.type != "cuda":
            return contextlib.nullcontext()
        return torch.cuda.stream(stream_object(device.index, self._stream))
