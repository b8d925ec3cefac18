"""An op's declarations in PyTorch's terms: schemas, and shapes that work on symbolic sizes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import torch

from ._op_info import ArgInfo, OpInfo, OutputInfo

Named = dict[str, Any]

_TYPES = {"int": "SymInt", "int[]": "SymInt[]", "dtype": "ScalarType"}
# A schema spells a dtype as its number.
_SCALAR_TYPES = {
    "uint8": 0,
    "int8": 1,
    "int16": 2,
    "int32": 3,
    "int64": 4,
    "float16": 5,
    "float32": 6,
    "float64": 7,
    "bool": 11,
    "bfloat16": 15,
}


def has_tensors(args: list[ArgInfo]) -> bool:
    return any(arg.type.startswith("Tensor") for arg in args)


def _default_text(arg: ArgInfo) -> str | None:
    """None if there is no default, or none that PyTorch's schemas can spell."""
    items = arg.default if isinstance(arg.default, list) else [arg.default]
    if arg.required or any(isinstance(item, float) and math.isinf(item) for item in items):
        return None
    if not isinstance(arg.default, str):
        return repr(arg.default)
    if arg.type == "dtype":
        return str(_SCALAR_TYPES[arg.default]) if arg.default in _SCALAR_TYPES else None
    if not (arg.default.isascii() and arg.default.isprintable()):
        return None
    return '"' + arg.default.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _parameter(arg: ArgInfo, alias: int, default: str | None) -> str:
    kind = _TYPES.get(arg.type, arg.type)
    if arg.written:
        kind = kind.replace("Tensor", f"Tensor(a{alias}!)")
    return f"{kind}{'?' * arg.optional} {arg.name}" + ("" if default is None else f"={default}")


def schema(
    name: str, positional: list[ArgInfo], keywords: list[ArgInfo], returns: list[str]
) -> str:
    parameters: list[str] = []
    defaults_allowed = True  # in PyTorch, only after the last required argument
    for position, arg in reversed(list(enumerate(positional))):
        defaults_allowed = defaults_allowed and _default_text(arg) is not None
        parameters.insert(
            0, _parameter(arg, position, _default_text(arg) if defaults_allowed else None)
        )
    after_star = [
        _parameter(arg, at, _default_text(arg)) for at, arg in enumerate(keywords, len(positional))
    ]
    if not has_tensors(positional + keywords):
        after_star.append("Device on")
    parameters += ["*", *after_star] if after_star else []
    results = ", ".join(_TYPES.get(kind, kind) for kind in returns)
    return f"{name}({', '.join(parameters)}) -> {results if len(returns) == 1 else f'({results})'}"


def as_dtype(dtype: Any) -> Any:
    return getattr(torch, dtype) if isinstance(dtype, str) else dtype


def _new_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size()


def _ceil_div(a: Any, b: Any) -> Any:
    return -(-a // b)


_FUNCTIONS = {
    "min": torch.sym_min,
    "max": torch.sym_max,
    "ceil_div": _ceil_div,
    "len": len,
    "new_size": _new_size,
}
_SPELLINGS = {"/": "//", "?": "new_size()", "numel": "numel()"}


def _compile(text: str) -> Any:
    """The host has parsed the text, which differs from Python only in these spellings."""

    def translate(match: re.Match[str]) -> str:
        dot, word, call = match.groups()
        if word is None:
            return _SPELLINGS.get(match[0], match[0])
        if dot:
            return dot + _SPELLINGS.get(word, word)
        return match[0] if call else str(int(word)) if word.isdigit() else f"named[{word!r}]"

    code = re.sub(r"//|[/?]|(\. *)?(\w+)( *\()?", translate, text)
    return eval(f"lambda named: {code}", {"__name__": __name__, **_FUNCTIONS})


class OutputType:
    """Makes an output for arguments that may be fake."""

    def __init__(self, output: OutputInfo, op: OpInfo) -> None:
        self.name = output.name
        self.is_deferred = "?" in output.shape
        self._condition = output.condition
        self._shape: Callable[[Named], list[Any]] = _compile(f"[{output.shape}]")
        is_fixed = output.dtype.isidentifier() and all(arg.name != output.dtype for arg in op.args)
        self._dtype: Callable[[Named], Any] = (
            (lambda named: output.dtype) if is_fixed else _compile(output.dtype)
        )

    def is_wanted(self, named: Named) -> bool:
        return self._condition is None or (
            named[self._condition] is not None and named[self._condition] is not False
        )

    def make(self, named: Named, device: torch.device) -> torch.Tensor | None:
        if not self.is_wanted(named):
            return None
        return torch.empty(self._shape(named), dtype=as_dtype(self._dtype(named)), device=device)
