"""The host's kernels in torch.ops.NAMESPACE_kernels, which are all that a compiled graph calls.

host/pytorch/form.hpp describes their arguments. This adds what PyTorch can take only from Python.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from .. import _core
from .._binding import Binder, Values, as_results, as_tuple
from .._errors import InvalidArgumentError
from .._frameworks import is_symbolic
from . import private
from .outputs import as_dtype, device_of, outputs_of
from .tensors import tensors_in

_SCALAR_DTYPES = {"bool": torch.bool, "int": torch.int64, "float": torch.float64}

# The compiler keeps ops with effects in order, unless they write a tensor. So an op that must be
# kept writes a token that one such op makes, and another then takes.
_order = torch.library.Library("archload_order", "DEF")
for _schema, _function in {
    "begin() -> Tensor": lambda: torch.empty(1, device="cpu"),
    "end(Tensor token) -> ()": lambda token: None,
}.items():
    _name = _order.define(_schema)
    _order.impl(_name, _function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"archload_order::{_name}", _function, lib=_order)
    private.keep_in_order(_order, _name)
    torch.fx.node.has_side_effect(getattr(torch.ops.archload_order, _name).default)


def _add_to_cache_key(mark: str) -> None:
    """PyTorch's caches know an op only by its name, which can stand for other code tomorrow."""
    if mark not in torch.compiler.config.cache_key_tag:
        torch.compiler.config.cache_key_tag += f" {mark}"


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [] if value is None else [value]


def _slice(value: Any, axis: Any, index: int, is_written: bool) -> Any:
    if isinstance(value, list) and isinstance(axis, list):
        return [_slice(*pair, index, is_written) for pair in zip(value, axis, strict=True)]
    if axis is None:
        return value
    part = value.select(axis, index)
    return part if is_written or axis == 0 else part.contiguous()


class Kernels:
    """One op's. `mark` tells this build of the plugin from any other."""

    def __init__(self, library: Any, binder: Binder, mark: str) -> None:
        self._binder, self._mark = binder, mark
        self._outputs = outputs_of(binder)
        args = binder.info.args
        self._floats = [at for at, arg in enumerate(args) if arg.type.startswith("float")]
        self._dtypes = [at for at, arg in enumerate(args) if arg.type == "dtype"]
        self._must_be_kept: bool = binder.parsed["must_be_kept"]
        self._overloads = {
            (returns, with_floats): self._complete(library, returns, with_floats)
            for returns in {False, bool(binder.outputs)}
            for with_floats in {False, bool(self._floats)}
        }

    def run(self, *given: Any, on: torch.device | None = None) -> Any:
        binder, values = self._binder, list(given)
        returns = bool(binder.outputs) and all(values[place] is None for place in binder.outputs)
        for place in self._dtypes:
            values[place] = as_dtype(values[place])
        floats = self._take_symbolic_floats(values)
        places = self._places(returns)
        token = [torch.ops.archload_order.begin.default()] if self._must_be_kept else []
        device = [] if any(place in binder.tensors for place in places) else [on]
        overload, key = self._overloads[returns, bool(floats)]
        try:
            made = overload(*[values[place] for place in places], *floats, *token, *device, key)
        except RuntimeError as error:
            _core.raise_last_error_if_it_says(str(error))
            self._refuse_distributed(given)
            raise
        if token:
            torch.ops.archload_order.end.default(*token)
        results = list(as_tuple(made)) if returns else [given[place] for place in binder.outputs]
        if binder.info.result:
            results[len(binder.outputs) :] = [as_tuple(made)[-1].item()]
        return as_results(results)

    def _places(self, returns: bool) -> list[int]:
        left_out = self._binder.outputs if returns else []
        return [place for place in range(len(self._binder.names)) if place not in left_out]

    def _take_symbolic_floats(self, values: list[Any]) -> list[torch.Tensor]:
        """The compiler would make a graph for each value of a float that an op is passed."""
        numbers = [number for place in self._floats for number in _as_list(values[place])]
        if not any(map(is_symbolic, numbers)):
            return []
        for place in self._floats:
            if values[place] is not None:
                is_list = isinstance(values[place], (list, tuple))
                values[place] = [0.0] * len(values[place]) if is_list else 0.0
        one = torch.ones((), dtype=torch.float64, device="cpu")
        return [torch.stack([one * number for number in numbers])]

    def _refuse_distributed(self, values: Values) -> None:
        for place in self._binder.tensors:
            if any(hasattr(tensor, "to_local") for tensor in tensors_in(values[place])):
                raise self._binder.refusal(
                    place,
                    "is a DTensor, and ops cannot tell how their work may be split. "
                    "Pass to_local() of each, and wrap the result with DTensor.from_local",
                )

    def _complete(self, library: Any, returns: bool, with_floats: bool) -> tuple[Any, int]:
        packet = self._binder.info.name + "_op"
        name = ("returning" if returns else "writing") + "_with_floats" * with_floats
        overload = getattr(getattr(getattr(torch.ops, library.ns), packet), name)
        library.impl(f"{packet}.{name}", torch.library.fallthrough_kernel, "Autograd")
        torch.library.register_fake(overload, partial(self._fake, overload, returns), lib=library)
        torch.library.register_vmap(overload, partial(self._loop, overload, returns), lib=library)
        if set(self._binder.written) & set(self._places(returns)):
            private.never_skip_in_checkpoints(overload)
        # A replay would skip what these do on the host.
        waits = self._binder.info.result or any(output.is_deferred for output in self._outputs)
        if with_floats or waits or self._must_be_kept:
            private.keep_out_of_cuda_graphs(overload)
        return overload, int(private.last_argument_name(overload).removeprefix("key_"))

    def _fake(self, overload: Any, returns: bool, *args: Any) -> Any:
        _add_to_cache_key(self._mark)
        private.keep_order_in_inductor(overload)
        passed = dict(zip(self._places(returns), args, strict=False))
        values = tuple(passed.get(place) for place in range(len(self._binder.names)))
        named = [arg for arg in args if isinstance(arg, torch.device)]
        device = named[0] if named else device_of(values)
        try:
            results = [output.make(values, device) for output in self._outputs if returns]
        except (IndexError, AttributeError, ZeroDivisionError) as error:
            raise InvalidArgumentError(
                f"{self._binder.title}: its arguments give its outputs no shape: {error}"
            ) from error
        if kind := self._binder.info.result:
            where = "meta" if device == torch.device("meta") else "cpu"
            results.append(torch.empty((), dtype=_SCALAR_DTYPES[kind], device=where))
        return as_results(results)

    def _loop(self, overload: Any, returns: bool, batch: Any, axes: Values, *args: Any) -> Any:
        """For vmap: one call for each item of the batch."""
        binder = self._binder
        is_written = [place in binder.written for place in self._places(returns)]
        is_written += [False] * (len(args) - len(is_written))
        for place, value, axis in zip(self._places(returns), args, axes, strict=False):
            batched = [each for each in _as_list(axis) if each is not None]
            if place in binder.written and len(batched) < len(tensors_in(value)):
                raise binder.refusal(place, "is written under vmap, so it must be mapped over too")
        if batch.batch_size == 0:
            raise InvalidArgumentError(f"{binder.title}: cannot run under vmap with an empty batch")
        each = [
            as_tuple(overload(*map(_slice, args, axes, [index] * len(args), is_written)))
            for index in range(batch.batch_size)
        ]
        results = [
            None if parts[0] is None else torch.stack(parts) for parts in zip(*each, strict=True)
        ]
        return as_results(results), as_results([None if made is None else 0 for made in results])
