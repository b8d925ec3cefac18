"""An op's schema in PyTorch's terms."""

from __future__ import annotations

import keyword
import math

from .._op_info import ArgInfo
from . import private

# Only a Scalar can be a symbolic float or bool.
_TYPES = {"int": "SymInt", "int[]": "SymInt[]", "float": "Scalar", "dtype": "ScalarType"}
_RESULT_TYPES = {"int": "SymInt", "float": "Scalar", "bool": "Scalar"}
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


def safe_name(name: str, is_spelt_in_code: bool = False) -> str:
    """With an underscore after it, if PyTorch's schemas or its generated code could not have it."""
    is_safe = private.can_name(name) and not (is_spelt_in_code and keyword.iskeyword(name))
    return name if is_safe else name + "_"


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


def _parameter(arg: ArgInfo, alias: int, name: str, default: str | None) -> str:
    # A list of Scalars can have no default with items.
    kind = (
        "Scalar[]" if arg.type == "float[]" and not arg.default else _TYPES.get(arg.type, arg.type)
    )
    if arg.written:
        kind = kind.replace("Tensor", f"Tensor(a{alias}!)")
    return f"{kind}{'?' * arg.optional} {name}" + ("" if default is None else f"={default}")


def schema(
    name: str, positional: list[ArgInfo], keywords: list[ArgInfo], on: bool, returns: list[str]
) -> str:
    parameters: list[str] = []
    defaults_allowed = True  # in PyTorch, only after the last required argument
    for at, arg in reversed(list(enumerate(positional))):
        defaults_allowed = defaults_allowed and _default_text(arg) is not None
        default = _default_text(arg) if defaults_allowed else None
        parameters.insert(0, _parameter(arg, at, safe_name(arg.name), default))
    after_star = [
        _parameter(arg, at, safe_name(arg.name, True), _default_text(arg))
        for at, arg in enumerate(keywords, len(positional))
    ] + ["Device on"] * on
    parameters += ["*", *after_star] if after_star else []
    results = ", ".join(_RESULT_TYPES.get(kind, kind) for kind in returns)
    return f"{name}({', '.join(parameters)}) -> {results if len(returns) == 1 else f'({results})'}"
