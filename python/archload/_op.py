"""Ops as programs see them."""

from __future__ import annotations

from . import _core
from ._compiling import is_compiling
from ._devices import parse_device, parse_stream
from ._errors import Error
from ._native_op import ANYWHERE, NativeOp, items_of
from ._op_info import can_be_left_out, help_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from inspect import Signature
    from typing import Any

    from ._binding import Kwargs, Values
    from ._torch.routes import Routes
    from ._types import Device, OpenPlugin


class _Doc:
    """The class's own text, or for an op what its plugin says."""

    def __init__(self, of_class: str) -> None:
        self.of_class = of_class

    def __get__(self, op: Op | None, owner: type | None = None) -> str:
        try:
            return self.of_class if op is None else help_text(op._plugin._info(op.name))
        except Error:
            return self.of_class


class Op(NativeOp):
    """An op of a plugin. Call it with its schema's arguments; the tensors pick the variant."""

    __doc__ = _Doc(__doc__)

    def __init__(
        self,
        plugin: OpenPlugin,
        name: str,
        device: tuple[int, int] = ANYWHERE,
        stream: int | None = None,
        is_tracked: bool = True,
    ) -> None:
        super().__init__(plugin, name, device, stream, is_tracked)
        self.__name__ = name
        self._known_routes: Routes | None = None

    def on(self, device: Device = None, *, stream: object = None) -> Op:
        """The same op, with a device or a stream that replaces what the tensors imply.

        An op without tensors, or with tensors on different devices, needs a device.
        """
        return Op(
            self._plugin,
            self.name,
            self._device if device is None else parse_device(device),
            self._stream if stream is None else parse_stream(stream),
            self._is_tracked,
        )

    def tracked(self, is_tracked: bool = True) -> Op:
        """With False, the same op behind PyTorch's back: it only reads and writes memory."""
        if is_tracked == self._is_tracked:
            return self
        return Op(self._plugin, self.name, self._device, self._stream, bool(is_tracked))

    @property
    def schema(self) -> str:
        """Its arguments with their types and defaults, as its plugin declares them."""
        return self._plugin._info(self.name).schema

    @property
    def __signature__(self) -> Signature:
        from inspect import Parameter, Signature
        from keyword import iskeyword

        info = self._plugin._info(self.name)
        outputs = {output.name for output in info.outputs}
        parameters = [
            Parameter(
                arg.name + "_" * iskeyword(arg.name),
                Parameter.KEYWORD_ONLY if arg.keyword_only else Parameter.POSITIONAL_OR_KEYWORD,
                default=arg.default if can_be_left_out(arg, info) else Parameter.empty,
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
        return Op, (self._plugin, self.name, self._device, self._stream, self._is_tracked)

    def __repr__(self) -> str:
        return f"<archload.Op {self._plugin.name}.{self.name}>"

    @property
    def _routes(self) -> Routes:
        if self._known_routes is None:
            from ._torch.routes import Routes

            self._known_routes = Routes(self)
        return self._known_routes

    def _call_watched(self, args: Values, kwargs: Kwargs) -> Any:
        return self._routes.call_watched(self._binder.bind(args, kwargs))

    def _call_with_gradients(self, args: Values, kwargs: Kwargs) -> Any:
        # Later calls skip this frame.
        call = self.__dict__["_call_with_gradients"] = self._routes.gradient_route()
        return call(args, kwargs)

    def _serve_odd_value(self, values: Values, place: int, cause: Exception | None) -> Any:
        from ._frameworks import holds_torch_values, is_jax_array

        if any(map(is_jax_array, items_of(values[place]))):
            from ._jax.routes import serve

            return serve(self, values)
        if holds_torch_values(values[place]):
            from ._torch.calls import is_for_the_dispatcher
            from ._torch.routes import is_read_only

            if is_read_only(values[place]):
                return self._call_with(self._routes.without_read_only_wrappers(values))
            if self._is_tracked and is_for_the_dispatcher(values[place]):
                return self._routes.call_watched(values)
        return super()._serve_odd_value(values, place, cause)


def _call_in_python(op: Op, /, *args: object, **kwargs: object) -> Any:
    if not is_compiling() or op._is_placed or not op._is_tracked:
        return op._call(args, kwargs)
    from ._torch.dynamo import call

    return call(op._plugin._key, op.name, args, kwargs)


# torch.compile traces `__call__`, and cannot see into a native one. Python itself goes on using the
# native slot, which does the same half a microsecond sooner.
_core.add_beside_slot(Op, "__call__", _call_in_python)
