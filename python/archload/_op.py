"""Ops, and the calls that their native part hands back."""

from __future__ import annotations

import sys

from . import _core
from ._compiling import find, is_compiling, runs_while_compiling
from ._devices import ANY, parse_device, parse_stream
from ._errors import Error, InvalidArgumentError, error_for
from ._op_info import help_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from inspect import Signature
    from typing import Any

    from ._autograd import Recorder
    from ._plugin import Plugin
    from ._types import Device

    Args = tuple[Any, ...]
    Kwargs = dict[str, Any]


class Tracking:
    """Which calls PyTorch's autograd and tracers get to see."""

    NEVER, WHEN_IT_ALLOCATES, ALWAYS = range(3)


class _Doc:
    """The class's own text, or for an op what its plugin says."""

    def __init__(self, of_class: str) -> None:
        self.of_class = of_class

    def __get__(self, op: Op | None, owner: type | None = None) -> str:
        try:
            return self.of_class if op is None else help_text(op._plugin._info(op.name))
        except Error:
            return self.of_class


class Op(_core.Op):
    __doc__ = _Doc(
        "An op of a plugin. Call it with its schema's arguments; the tensors pick the variant."
    )
    _tracking = Tracking.WHEN_IT_ALLOCATES

    def __init__(
        self,
        plugin: Plugin,
        name: str,
        device: tuple[int, int] = (ANY, 0),
        stream: int | None = None,
    ) -> None:
        super().__init__(plugin._handle, name, device, stream, self._tracking)
        self.name = self.__name__ = name
        self._plugin = plugin
        self._device = device
        self._stream = stream
        self._recorder: Recorder | None = None
        self._is_placed = device[0] != ANY or stream is not None

    def on(self, device: Device = None, *, stream: object = None) -> Op:
        """The same op, with a device or a stream that replaces what the tensors imply.

        An op without tensors, or with tensors on different devices, needs a device.
        """
        return type(self)(
            self._plugin,
            self.name,
            self._device if device is None else parse_device(device),
            self._stream if stream is None else parse_stream(stream),
        )

    def tracked(self) -> Op:
        """The same op, with every call seen by PyTorch's autograd and tracers."""
        return TrackedOp(self._plugin, self.name, self._device, self._stream)

    @property
    def schema(self) -> str:
        return self._plugin._info(self.name).schema

    @property
    def __signature__(self) -> Signature:
        from inspect import Parameter, Signature

        info = self._plugin._info(self.name)
        outputs = {output.name for output in info.outputs}
        parameters = [
            Parameter(
                arg.name,
                Parameter.KEYWORD_ONLY if arg.keyword_only else Parameter.POSITIONAL_OR_KEYWORD,
                default=Parameter.empty
                if arg.required and arg.name not in outputs
                else arg.default,
            )
            for arg in info.args
        ]
        # A schema, unlike a function, can have a default before a required argument.
        return Signature(
            parameters,
            return_annotation=Signature.empty if outputs or info.result else None,
            __validate_parameters__=False,
        )

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._plugin, self.name, self._device, self._stream)

    def __repr__(self) -> str:
        return f"<archload.Op {self._plugin.name}.{self.name}>"

    def _call_with_autograd(self, args: Args, kwargs: Kwargs) -> Any:
        if self._recorder is None:
            from ._autograd import Recorder

            self._recorder = Recorder(self)
        return self._recorder.call(args, kwargs)

    def _call_traced(self, args: Args, kwargs: Kwargs) -> Any:
        if self._is_placed:
            raise InvalidArgumentError(
                f"{self._plugin.name}.{self.name}: an op placed by on() cannot be traced"
            )
        return self._plugin._custom_op(self.name).call(args, kwargs)

    def _cannot_pass(
        self, args: Args, kwargs: Kwargs, which: int | str | None, cause: Exception | None
    ) -> Any:
        """For a position or keyword whose value is no plain one, or None for too many."""
        prefix = f"{self._plugin.name}.{self.name}"
        known = self._plugin._info(self.name).args
        if which is None or (isinstance(which, int) and which >= len(known)):
            raise InvalidArgumentError(
                f"{prefix}: takes at most {len(known)} arguments. Its schema is {self.schema}"
            )
        name, value = (
            (known[which].name, args[which]) if isinstance(which, int) else (which, kwargs[which])
        )
        if self._is_for_the_dispatcher(value):
            return self._call_traced(args, kwargs)
        reason = str(cause).partition("\n")[0]
        raise InvalidArgumentError(f"{prefix}: {name!r} cannot be passed: {reason}") from cause

    def _is_for_the_dispatcher(self, value: object) -> bool:
        if self._tracking == Tracking.NEVER or "torch" not in sys.modules:
            return False
        from ._frameworks import is_symbolic, of
        from ._torch_hooks import needs_the_dispatcher

        items = value if isinstance(value, (list, tuple)) else [value]
        if any(is_symbolic(item) or of(type(item)).is_stand_in for item in items):
            return True
        return self._tracking == Tracking.ALWAYS and needs_the_dispatcher(value)

    def _cannot_allocate(self, status: int, message: str, cause: BaseException) -> None:
        # Programs catch PyTorch's own error to try a smaller batch.
        if not isinstance(cause, Exception) or type(cause).__name__ == "OutOfMemoryError":
            raise cause
        reason = str(cause).partition("\n")[0]
        raise error_for(status, f"{message}: {reason}", None) from cause


class TrackedOp(Op):
    __doc__ = _Doc("An op whose every call PyTorch's autograd and tracers see.")
    _tracking = Tracking.ALWAYS


class UntrackedOp(Op):
    """What autograd and the dispatcher run in the end."""

    _tracking = Tracking.NEVER


class DivertedOp(TrackedOp):
    """Runs a plain call at once, and gives `divert` those that PyTorch must see."""

    divert: Callable[[Args, Kwargs], Any]

    def _call_traced(self, args: Args, kwargs: Kwargs) -> Any:
        return self.divert(args, kwargs)

    _call_with_autograd = _call_traced


@runs_while_compiling
def _register(plugin_key: str, name: str) -> None:
    find(plugin_key)._custom_op(name)


def _call_in_python(op: Op, /, *args: object, **kwargs: object) -> Any:
    if not is_compiling() or op._is_placed:
        return op._call(args, kwargs)
    _register(op._plugin._key, op.name)
    return op._plugin._custom_ops[op.name].call(args, kwargs)


# torch.compile traces `__call__`, and cannot see into a native one. Python itself goes on using the
# native slot, which does the same half a microsecond sooner.
_core.add_beside_slot(Op, "__call__", _call_in_python)
