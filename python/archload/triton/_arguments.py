"""The values that an op's function gets while it is traced."""

from __future__ import annotations

import json
from typing import Any

from .. import _sizes
from .._op_info import OpInfo
from ._declaration import Declaration, names_in
from ._numbers import Number
from ._tensors import SYMBOLS, Argument, DType, dtype_of
from ._trace import BuildError, Decline, current


class Arguments:
    """Each run branches on what Python could not: absent values, bools and dtypes."""

    def __init__(self, op: Declaration, info: OpInfo) -> None:
        self._info = info
        self._outputs = json.loads(info._parsed)["outputs"]
        for output in info.outputs:
            if output.by_default or "?" in output.shape:
                raise BuildError(
                    f"{op.name}: '{output.name}' cannot have a '?' or 'by default', since a Triton "
                    "op relies on the shapes of its outputs"
                )
        outputs = [output.name for output in info.outputs]
        inputs = [arg.name for arg in info.args if arg.type == "Tensor" and arg.name not in outputs]
        groups = {" ".join(inputs): op.dtypes} if isinstance(op.dtypes, str) else op.dtypes
        self._groups = [
            (names_in(names), [dtype_of(each) for each in names_in(dtypes)])
            for names, dtypes in groups.items()
        ]
        named = [name for names, dtypes in self._groups if dtypes for name in names]
        if sorted(named) != sorted(inputs):
            raise BuildError(
                f"{op.name}: `dtypes` must have those of each input once: {', '.join(inputs)}. It "
                f"has those of {', '.join(named) or 'none'}"
            )

    def make(self) -> list[Any]:
        values = [self._value(position) for position in range(len(self._info.args))]
        tensors = {value.name: value for value in values if isinstance(value, Argument)}
        for names, dtypes in self._groups:
            _choose_dtype([tensors[name] for name in names if name in tensors], dtypes)
        for output in self._outputs:
            if (tensor := values[output["position"]]) is not None:
                tensor.dtype = dtype_of(_sizes.evaluate(output["dtype"], values, SYMBOLS))
                tensor.declare_output(output["shape"], values)
        return values

    def _value(self, position: int) -> Any:
        arg, code = self._info.args[position], f"a{position}"
        if arg.optional:
            if not current().ask(f"{code}.has_value()"):
                return None
            code = f"(*{code})"
        if arg.type == "Tensor":
            return Argument(arg.name, code, arg.written)
        if arg.type == "bool":
            return current().ask(code)
        return Number.define(code, int if arg.type == "int" else float, f"'{arg.name}'")


def _choose_dtype(tensors: list[Argument], dtypes: list[DType]) -> None:
    if not tensors:
        return
    first, *others = tensors
    for dtype in dtypes:
        if current().ask(f'is_of<dtype_index("{dtype.long_name}")>({first.code})'):
            break
    else:
        raise Decline(
            f"'{first.name}' is %s, and the op is compiled for "
            f"{', '.join(each.long_name for each in dtypes)}. Add it to `dtypes` in the "
            "declaration",
            f"dtype_name({first.code}.dtype())",
        )
    for other in others:
        if not current().ask(f"{other.code}.dtype() == {first.code}.dtype()"):
            raise Decline(
                f"'{other.name}' is %s, and must be {dtype.long_name} as '{first.name}' is. To let "
                "them differ, give it `dtypes` of its own in the declaration",
                f"dtype_name({other.code}.dtype())",
            )
    for tensor in tensors:
        tensor.dtype = dtype
