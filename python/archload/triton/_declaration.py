"""An op as its author declares it, and the file that holds some."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._trace import BuildError, describe

_SCALARS = {"int": "int64_t", "float": "double", "bool": "bool"}


def names_in(text: str) -> list[str]:
    return text.replace(",", " ").split()


@dataclass
class Declaration:
    """Calling it runs the function as it is, with Triton's own launcher."""

    function: Callable[..., None]
    dtypes: str | Mapping[str, str]
    writes: str
    constants: dict[str, list[Any]]
    examples: list[str]
    tolerance: float
    records: dict[str, str]

    def __post_init__(self) -> None:
        self.name = self.function.__name__
        self.parameters = list(inspect.signature(self.function).parameters.values())
        if doc := inspect.getdoc(self.function):
            self.records["doc"] = doc

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        from ._tensors import Real

        def seen(value: Any) -> Any:
            return Real(value) if hasattr(value, "data_ptr") else value

        self.function(*map(seen, args), **{name: seen(value) for name, value in kwargs.items()})

    def call_with(self, values: list[Any]) -> None:
        self.function(**{each.name: v for each, v in zip(self.parameters, values, strict=True)})

    @functools.cached_property
    def _outputs(self) -> dict[str, str]:
        pieces = re.split(r"(\w+)\s*=", self.records.get("returns", ""))
        return dict(zip(pieces[1::2], pieces[2::2], strict=True))

    def cpp_types(self) -> list[str]:
        known = [parameter.name for parameter in self.parameters]
        for name in names_in(self.writes):
            if name not in known:
                raise BuildError(f"{self.name}: `writes` has '{name}', which is no parameter")
        return [self._cpp_type(parameter) for parameter in self.parameters]

    def _cpp_type(self, parameter: inspect.Parameter) -> str:
        annotation = parameter.annotation
        text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
        words = set(re.findall(r"\w+(?![\w.])", text))
        optional = parameter.default is None or bool(words & {"None", "Optional"})
        kind = " ".join(words - {"None", "Optional"})
        is_plain = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        has_value = parameter.default not in (None, parameter.empty)
        if is_plain and kind in _SCALARS:
            cpp_type = _SCALARS[kind]
        elif not is_plain or has_value or kind not in ("Tensor", "_empty"):
            raise BuildError(
                f"{self.name}: the parameter '{parameter.name}' must be one tensor, or be "
                "annotated as int, float or bool"
            )
        elif parameter.name in self._outputs:
            cpp_type, optional = "MutableTensor", "if" in self._outputs[parameter.name].split()
        else:
            cpp_type = "MutableTensor" if parameter.name in names_in(self.writes) else "Tensor"
        return f"Optional<{cpp_type}>" if optional else cpp_type

    def argument_list(self) -> str:
        """As ARCHLOAD_OP takes it."""
        pieces: list[str] = []
        for each in self.parameters:
            if each.kind == each.KEYWORD_ONLY and "*" not in pieces:
                pieces.append("*")
            has_default = each.default is not each.empty and each.name not in self._outputs
            pieces.append(each.name + f"={each.default!r}" * has_default)
        return ", ".join(pieces)


@dataclass
class Module:
    path: Path
    version: str
    ops: list[Declaration]

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def table_path(self) -> Path:
        return self.path.with_suffix(".tuning.json")


def read_module(path: Path) -> Module:
    if not re.fullmatch(r"[A-Za-z_]\w*", path.stem, re.ASCII):
        raise BuildError(f"{path.name} names its plugin, so it must be letters, digits and '_'")
    # Under a name of its own, since the plugin may be named as a package that it imports.
    module = sys.modules["archload_plugin"] = types.ModuleType("archload_plugin")
    module.__file__ = str(path)
    sys.path.append(str(path.parent))
    source = path.read_bytes()
    try:
        # Its asserts guard the kernels, so `python -O` must not drop them.
        exec(compile(source, path, "exec", dont_inherit=True, optimize=0), vars(module))
    except Exception as error:
        raise BuildError(describe(error)) from error
    ops = {id(each): each for each in vars(module).values() if isinstance(each, Declaration)}
    if not ops:
        raise BuildError(f"{path} declares no op. Mark a function with @archload.triton.op")
    return Module(path, str(getattr(module, "__version__", "0")), list(ops.values()))
