"""Ops as their plugin declares them."""

from __future__ import annotations

from types import SimpleNamespace

from . import _core
from ._devices import parse_device

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._types import Device

_TYPE_NAMES = (
    "None",
    "bool",
    "int",
    "float",
    "str",
    "Tensor",
    "dtype",
    "int[]",
    "float[]",
    "Tensor[]",
)


class ArgInfo(SimpleNamespace):
    """One argument of an op."""

    name: str
    type: str
    """"bool", "int", "float", "str", "dtype", "Tensor", "int[]", "float[]" or "Tensor[]"."""
    written: bool
    optional: bool
    """Whether it admits None."""
    required: bool
    """Whether it has no default. An output can be left out all the same."""
    default: bool | int | float | str | list[int] | list[float] | None
    keyword_only: bool


class OutputInfo(SimpleNamespace):
    """A written argument that the op returns, and allocates if it is left out."""

    name: str
    dtype: str
    """As declared, such as "float32" or "input.dtype"."""
    shape: str
    """As declared, such as "*input.shape[:-1], k"."""
    condition: str | None
    """The argument that says whether it is allocated."""
    by_default: bool
    """Whether a tensor that is passed for it may have another dtype or shape."""


class OpInfo(SimpleNamespace):
    """An op as its plugin declares it."""

    name: str
    schema: str
    args: list[ArgInfo]
    outputs: list[OutputInfo]
    result: str | None
    """The type of the scalar that it returns after its outputs."""
    gpu_only: bool
    random: bool
    nondeterministic: bool
    backward: str | None
    doc: str
    unreadable: str | None
    """Why this archload cannot call it."""
    _parsed: str


def _op_info(raw: tuple[Any, ...]) -> OpInfo:
    op_name, schema, raw_args, raw_outputs, result_tag, gpu_only, backward, doc, *rest = raw
    unreadable, random, nondeterministic, parsed = rest
    args = [
        ArgInfo(
            name=name,
            type=_TYPE_NAMES[tag],
            written=written,
            optional=optional,
            required=required,
            default=default,
            keyword_only=keyword_only,
        )
        for name, tag, written, optional, required, default, keyword_only in raw_args
    ]
    outputs = [
        OutputInfo(
            name=args[position].name,
            dtype=dtype,
            shape=shape,
            condition=args[condition].name if condition >= 0 else None,
            by_default=by_default,
        )
        for position, dtype, shape, condition, by_default in raw_outputs
    ]
    return OpInfo(
        name=op_name,
        schema=schema,
        args=args,
        outputs=outputs,
        result=_TYPE_NAMES[result_tag] if result_tag else None,
        gpu_only=gpu_only,
        random=random,
        nondeterministic=nondeterministic,
        backward=backward or None,
        doc=doc,
        unreadable=unreadable or None,
        _parsed=parsed,
    )


def list_ops(plugin: _core.Plugin, device: Device) -> list[OpInfo]:
    return [_op_info(raw) for raw in plugin.list_ops(parse_device(device))]


def can_be_left_out(arg: ArgInfo, info: OpInfo) -> bool:
    is_drawn = info.random and arg.name == "seed"
    return not arg.required or is_drawn or any(arg.name == each.name for each in info.outputs)


def help_text(info: OpInfo) -> str:
    outputs = {output.name: output for output in info.outputs}
    parameters = []
    for arg in info.args:
        if arg.keyword_only and "*" not in parameters:
            parameters.append("*")
        default = f" = {arg.default!r}" if can_be_left_out(arg, info) else ""
        parameters.append(f"{arg.name}: {arg.type}{default}")
    results = [*outputs, *filter(None, [info.result])]
    returns = results[0] if len(results) == 1 else f"({', '.join(results)})" if results else "None"
    facts = [
        f"Returns {name}: {output.dtype}[{output.shape}]"
        + f" if {output.condition}" * bool(output.condition)
        for name, output in outputs.items()
    ]
    facts += [f"Writes {arg.name}." for arg in info.args if arg.written and arg.name not in outputs]
    facts += [f"Gradients come from {info.backward}."] * bool(info.backward)
    facts += ["Draws random numbers."] * info.random
    facts += ["Runs on GPUs only."] * info.gpu_only
    signature = f"{info.name}({', '.join(parameters)}) -> {returns}"
    return "\n\n".join(filter(None, [signature, info.doc, "\n".join(facts)]))
