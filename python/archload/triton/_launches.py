"""Takes the place of Triton's launcher and autotuner while an op is traced."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import triton.language as tl
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor

from . import _table
from ._assumptions import Assumed, forms_for
from ._declaration import Declaration
from ._forms import Form
from ._numbers import Number, code_of, is_known, kind_of, plain
from ._tensors import Argument, DType, Scratch
from ._trace import BuildError, Decline, current


@dataclass
class Descriptor:
    """A TensorDescriptor, with C++ for its numbers."""

    address: str
    shape: list[str]
    strides: list[str]
    pads_with_nan: bool
    rounds_to_tf32: bool | None


@dataclass
class Launch:
    grid: list[str]
    names: list[str]
    values: list[str | Descriptor]
    choices: list[tuple[Form, str]]
    """Each form with a letter for each value, as detail/triton.hpp defines them."""


def _constant(op: Declaration, name: str, value: Any) -> Any:
    value = plain(value)
    if isinstance(value, DType):
        return tl.dtype(value.name)
    if isinstance(value, tuple):
        return tuple(_constant(op, name, each) for each in value)
    if not isinstance(value, Number):
        return value
    if not op.constants.get(name):
        raise BuildError(
            f"the constant {name} depends on {value.origin}. List the values to compile, as in "
            f'constants={{"{name}": [64, 128]}}'
        )
    for each in op.constants[name]:
        if value == each:
            return each
    conversion, cast = ("%g", "") if value.kind is float else ("%lld", "(long long)")
    raise Decline(
        f"{name} would be {conversion}, by {value.origin}, and no form is compiled for that. Add "
        f'it to constants["{name}"] in the declaration',
        cast + code_of(value),
    )


def _require_fit(param: Any, value: Any) -> None:
    kind = param.annotation_type
    bits = int(kind[1:])
    least = -(1 << bits - 1) if kind[0] == "i" and bits > 1 else 0
    most = least + (1 << bits) - 1
    # With 64 bits nothing is lost, as for a seed that arrives negative.
    if bits < 64 and not least <= value <= most:
        raise Decline(
            f"{param.name} is %lld, and the kernel takes it as {kind}",
            f"(long long){code_of(value)}",
        )


def _type_and_code(param: Any, value: Any) -> tuple[str, str | Descriptor]:
    """An integer's type is left to each form, unless its parameter gives one."""
    annotated = param.annotation_type
    if isinstance(value, Argument | Scratch):
        return annotated or f"*{value.dtype.in_signature}", code_of(value.data_ptr())
    if isinstance(value, TensorDescriptor):
        block = [int(size) for size in value.block_shape]
        return f"tensordesc<{value.base.dtype.in_signature}{block}>", Descriptor(
            code_of(value.base.data_ptr()),
            [code_of(plain(size)) for size in value.shape],
            [code_of(plain(stride)) for stride in value.strides],
            value.padding == "nan",
            getattr(value, "round_f32_to_tf32", None),
        )
    kind = kind_of(value)
    if kind in (int, float, bool):
        if annotated in ("fp32", "fp64") or (kind is float and not annotated):
            cpp_type = "double" if annotated == "fp64" else "float"
            return annotated or "fp32", f"bits<{cpp_type}>({code_of(value)})"
        if kind is bool and not annotated:
            return "u1", code_of(value)
        if kind is not float and annotated[:1] in ("", "i", "u"):
            if annotated and annotated != "i32":
                _require_fit(param, value)
            is_wide = is_known(value, int) and not -(2**31) <= value < 2**31
            return annotated or "i64" * is_wide, code_of(value)
    given = f"{kind.__name__} as {annotated}" if annotated else kind.__name__
    raise BuildError(f"a plugin cannot pass a {given} for the kernel's '{param.name}'")


def _grid(grid: Any, arguments: dict[str, Any]) -> list[str]:
    sizes = [plain(size) for size in (grid(arguments) if callable(grid) else grid)]
    if not 1 <= len(sizes) <= 3 or any(kind_of(size) is not int for size in sizes):
        raise BuildError(f"a grid is one, two or three integers, not {sizes}")
    return [code_of(size) for size in sizes]


def _require_layouts(values: list[Any]) -> None:
    for value in values:
        if isinstance(value, Argument):
            value.require_layout(values)
        elif isinstance(value, TensorDescriptor):
            value.base.require_layout(list(value.strides))


def _is_only_read(value: Any) -> bool:
    tensor = value.base if isinstance(value, TensorDescriptor) else value
    return isinstance(tensor, Argument) and not tensor.is_written


def _letter(kind: str, assumed: Assumed) -> str:
    if assumed.one:
        return "1"
    if kind == "i32":
        return "b" if assumed.aligned else "i"
    return "a" if assumed.aligned else "."


@dataclass
class Recorder:
    """For the ops of one variant."""

    gpu: str
    table: _table.Table
    op: Declaration = field(init=False)
    forms: dict[str, Form] = field(default_factory=dict)
    launches: int = 0
    untuned: set[str] = field(default_factory=set)

    @contextlib.contextmanager
    def in_place_of_triton(self) -> Iterator[None]:
        def aside(method: Any) -> Any:
            def run(kernel: Any, /, *args: Any, warmup: bool = False, **kwargs: Any) -> None:
                current().explore_aside(lambda: method(kernel, args, dict(kwargs)))

            return run

        with (
            mock.patch.object(JITFunction, "run", aside(self._launch)),
            mock.patch.object(Autotuner, "run", aside(self._choose_configuration)),
        ):
            yield

    def _choose_configuration(
        self, tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        # A hook may change a descriptor, which the run for another configuration must not see.
        args = tuple(copy.copy(a) if isinstance(a, TensorDescriptor) else a for a in args)
        positional = dict(zip(tuner.arg_names, args, strict=False))
        allowed = tuner.configs
        if tuner.early_config_prune and len(allowed) > 1:
            allowed = tuner.early_config_prune(allowed, positional, **kwargs)
        if not allowed:
            raise Decline(f"{_table.name_of(tuner)} has no configuration for this call")
        config = _table.choose(self.table, self.gpu, tuner, positional | kwargs)
        if config is None and len(tuner.configs) > 1:
            self.untuned.add(_table.name_of(tuner))
        if config is None or config not in allowed:
            config = allowed[0]
        if config.pre_hook:
            config.pre_hook(positional | kwargs | config.all_kwargs())
        tuner.fn.run(*args, **kwargs, **config.all_kwargs())

    def _launch(self, kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if kernel.is_gluon():
            raise BuildError(f"{kernel.__name__} is in Gluon. Ship its cubin by ARCHLOAD_IMAGES")
        grid = kwargs.pop("grid")
        options = {
            name: _constant(self.op, name, kwargs.pop(name))
            for name in list(kwargs)
            if name not in kernel.arg_names
        }
        bound = kernel.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        constants, passed = {}, []
        for param, value in zip(kernel.params, bound.arguments.values(), strict=True):
            if param.is_constexpr or isinstance(value, str | tl.constexpr | JITFunction | None):
                constants[param.name] = _constant(self.op, param.name, value)
            else:
                passed.append((param, value))
        _require_layouts(list(bound.arguments.values()))
        passed = [(param, plain(value)) for param, value in passed]
        typed = [_type_and_code(param, value) for param, value in passed]
        kinds = {param.name: kind for (param, _), (kind, _) in zip(passed, typed, strict=True)}
        # Pointers and integers, but not bools.
        special = [
            (param, value)
            for param, value in passed
            if kinds[param.name][:1] in ("", "*", "i", "u")
            and kinds[param.name] != "u1"
            and kind_of(value) is not bool
        ]
        only_read = [param.name for param, value in passed if _is_only_read(value)]
        choices = []
        for each in forms_for(special):
            assumed = {param.name: one for (param, _), one in zip(special, each, strict=True)}
            choices.append(self._choice(kernel, kinds, assumed, constants, options, only_read))
        names = [
            f"{param.name}, from {value.origin}," if isinstance(value, Number) else param.name
            for param, value in passed
        ]
        sizes = _grid(grid, bound.arguments | constants)
        self.launches += 1
        current().record(Launch(sizes, names, [code for _, code in typed], choices))

    def _choice(
        self,
        kernel: Any,
        kinds: dict[str, str],
        assumed: dict[str, Assumed],
        constants: dict[str, Any],
        options: dict[str, Any],
        only_read: list[str],
    ) -> tuple[Form, str]:
        types = {
            name: kind or ("i64" if assumed[name].wide else "i32") for name, kind in kinds.items()
        }
        form = Form(
            self.op.name,
            kernel,
            types,
            constants | {name: 1 for name, each in assumed.items() if each.one},
            [name for name, each in assumed.items() if each.aligned],
            options,
            only_read,
            is_optional=any(each.optional for each in assumed.values()),
        )
        letters = [_letter(kind, assumed.get(name, Assumed())) for name, kind in types.items()]
        shared = self.forms.setdefault(form.key(), form)
        shared.is_optional &= form.is_optional
        return shared, "".join(letters)
