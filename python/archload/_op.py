"""Ops and their schemas."""

from __future__ import annotations

from types import SimpleNamespace

from . import _core
from ._devices import ANY, parse_device, parse_stream
from ._errors import Error, InvalidArgumentError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from inspect import Signature

    from ._plugin import Plugin
    from ._types import Device

_TYPE_NAMES = ("None", "bool", "int", "float", "str", "Tensor")


class ArgInfo(SimpleNamespace):
    """One argument of an op."""

    name: str
    type: str
    """"bool", "int", "float", "str" or "Tensor"."""
    written: bool
    optional: bool
    """Whether it admits None."""
    required: bool
    default: bool | int | float | str | None


class OpInfo(SimpleNamespace):
    """An op as its plugin declares it."""

    name: str
    schema: str
    args: list[ArgInfo]


def list_ops(plugin: _core.Plugin, device: Device) -> list[OpInfo]:
    ops = []
    for op_name, schema, raw_args in plugin.list_ops(parse_device(device)):
        args = [
            ArgInfo(
                name=name,
                type=_TYPE_NAMES[tag],
                written=written,
                optional=optional,
                required=required,
                default=default,
            )
            for name, tag, written, optional, required, default in raw_args
        ]
        ops.append(OpInfo(name=op_name, schema=schema, args=args))
    return ops


class Op(_core.Op):
    """An op of a plugin. Call it with its schema's arguments; the tensors pick the variant."""

    def __init__(
        self,
        plugin: Plugin,
        name: str,
        device: tuple[int, int] = (ANY, 0),
        stream: int | None = None,
    ) -> None:
        super().__init__(plugin._handle, name, device, stream)
        self.name = self.__name__ = name
        self._plugin = plugin
        self._device = device
        self._stream = stream

    def on(self, device: Device = None, *, stream: object = None) -> Op:
        """The same op, with a device or a stream that replaces what the tensors imply.

        An op without tensors, or with tensors on different devices, needs a device.
        """
        return Op(
            self._plugin,
            self.name,
            self._device if device is None else parse_device(device),
            self._stream if stream is None else parse_stream(stream),
        )

    @property
    def schema(self) -> str:
        return self._plugin._info(self.name).schema

    @property
    def __signature__(self) -> Signature:
        from inspect import Parameter, Signature

        parameters = [
            Parameter(
                arg.name,
                Parameter.POSITIONAL_OR_KEYWORD,
                default=Parameter.empty if arg.required else arg.default,
            )
            for arg in self._plugin._info(self.name).args
        ]
        return Signature(parameters, return_annotation=None)

    def __reduce__(self) -> tuple[object, ...]:
        return Op, (self._plugin, self.name, self._device, self._stream)

    def __repr__(self) -> str:
        return f"<archload.Op {self._plugin.name}.{self.name}>"

    def _argument_error(self, which: int | str | None, cause: Exception | None) -> Error:
        """For a position or keyword whose value cannot be passed, or None for too many."""
        prefix = f"{self._plugin.name}.{self.name}"
        args = self._plugin._info(self.name).args
        if which is None or (isinstance(which, int) and which >= len(args)):
            return InvalidArgumentError(
                f"{prefix}: takes at most {len(args)} arguments. Its schema is {self.schema}"
            )
        name = args[which].name if isinstance(which, int) else which
        reason = str(cause).partition("\n")[0]
        error = InvalidArgumentError(f"{prefix}: {name!r} cannot be passed: {reason}")
        error.__cause__ = cause
        return error
