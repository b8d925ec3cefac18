"""A call's arguments by their place in the schema."""

from __future__ import annotations

from typing import Any

from ._errors import InvalidArgumentError
from ._op import Op, UntrackedOp

MISSING: Any = object()


class Binder:
    def __init__(self, op: Op) -> None:
        self.info = op._plugin._info(op.name)
        self.title = f"{op._plugin.name}.{op.name}"
        args = self.info.args
        self.names = [arg.name for arg in args]
        self.outputs = [self.names.index(output.name) for output in self.info.outputs]
        self.written = [at for at, arg in enumerate(args) if arg.written]
        self._defaults = tuple(
            MISSING if arg.required and at not in self.outputs else arg.default
            for at, arg in enumerate(args)
        )
        self._least = max(
            (at + 1 for at, value in enumerate(self._defaults) if value is MISSING), default=0
        )
        self._most = sum(not arg.keyword_only for arg in args)
        self._op = UntrackedOp(op._plugin, op.name, op._device, op._stream)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """One value for each argument. An output that is left out is None."""
        count = len(args)
        if not kwargs and self._least <= count <= self._most:
            return args + self._defaults[count:]
        if count > self._most:
            raise self._error(f"takes at most {self._most} arguments by position, not {count}")
        values = [*args, *self._defaults[count:]]
        for name, value in kwargs.items():
            if name not in self.names:
                raise self._error(f"has no argument {name!r}")
            if self.names.index(name) < count:
                raise self._error(f"{name!r} is given twice")
            values[self.names.index(name)] = value
        for name, value in zip(self.names, values, strict=True):
            if value is MISSING:
                raise self._error(f"{name!r} is missing")
        return tuple(values)

    def split(self, values: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The reverse of `bind`."""
        if self._most == len(values):
            return values, {}
        return values[: self._most], dict(
            zip(self.names[self._most :], values[self._most :], strict=True)
        )

    def run(self, values: tuple[Any, ...]) -> Any:
        """Calls the op behind PyTorch's back."""
        return self._op._call(*self.split(values))

    def _error(self, problem: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{self.title}: {problem}. Its schema is {self.info.schema}")
