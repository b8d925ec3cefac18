"""A call's arguments by their place in the schema."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ._errors import InvalidArgumentError
from ._op_info import OpInfo, can_be_left_out

Values = tuple[Any, ...]
Kwargs = dict[str, Any]
Run = Callable[..., Any]  # takes one value for each argument, and returns what the op does

_MISSING: Any = ...  # a constant, which the compiler can compare


def as_tuple(results: Any) -> Values:
    return results if isinstance(results, tuple) else () if results is None else (results,)


def as_results(items: list[Any]) -> Any:
    """None, the only one, or a tuple."""
    return tuple(items) if len(items) > 1 else items[0] if items else None


class Binder:
    def __init__(self, plugin_name: str, info: OpInfo) -> None:
        self.info = info
        self.title = f"{plugin_name}.{info.name}"
        self.parsed: dict[str, Any] = json.loads(info._parsed)
        args = info.args
        self.names = [arg.name for arg in args]
        self.outputs = [self.names.index(output.name) for output in info.outputs]
        self.written = [at for at, arg in enumerate(args) if arg.written]
        self.tensors = [at for at, arg in enumerate(args) if arg.type.startswith("Tensor")]
        self.seed: int | None = self.parsed["seed"]
        self.number_seeds = [
            at
            for at, arg in enumerate(args)
            if arg.type == "int" and arg.name.rpartition("_")[2] == "seed"
        ]
        self.defaults = tuple(
            arg.default if can_be_left_out(arg, info) else _MISSING for arg in args
        )
        self.least = max(
            (at + 1 for at, value in enumerate(self.defaults) if value is _MISSING), default=0
        )
        self.most = sum(not arg.keyword_only for arg in args)

    def bind(self, args: Values, kwargs: Kwargs) -> Values:
        """One value for each argument. An output or a seed that is left out is None."""
        count = len(args)
        if not kwargs and self.least <= count <= self.most:
            return args + self.defaults[count:]
        if count > self.most:
            raise self._error(f"takes at most {self.most} arguments by position, not {count}")
        values = [*args, *self.defaults[count:]]
        for name, value in kwargs.items():
            if name not in self.names:
                raise self._error(f"has no argument {name!r}")
            if self.names.index(name) < count:
                raise self._error(f"{name!r} is given twice")
            values[self.names.index(name)] = value
        for name, default in zip(self.names[count:], self.defaults[count:], strict=True):
            if default is _MISSING and name not in kwargs:
                raise self._error(f"{name!r} is missing")
        return tuple(values)

    def with_signed_seeds(self, values: Values) -> Values:
        """Generators give unsigned seeds, and an op takes their 64 bits as an int."""
        changed = list(values)
        for at in self.number_seeds:
            if isinstance(values[at], int) and 2**63 <= values[at] < 2**64:
                changed[at] = values[at] - 2**64
        return tuple(changed)

    def by_position(self, op: Callable[..., Any]) -> Run:
        """The op, as one that takes all of its arguments by position."""
        if self.most == len(self.names):
            return op
        most, keywords = self.most, self.names[self.most :]
        return lambda *values: op(*values[:most], **dict(zip(keywords, values[most:], strict=True)))

    def refusal(self, place: int, problem: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{self.title}: {self.names[place]!r} {problem}")

    def _error(self, problem: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{self.title}: {problem}. Its schema is {self.info.schema}")
