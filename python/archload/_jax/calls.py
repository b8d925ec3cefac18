"""An op as a function of JAX's arrays, with the gradients that its plugin declares."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from .._binding import Binder, Values, as_results
from .._errors import InvalidArgumentError, OpFailedError, UnusableError
from .._frameworks import dtype_name, plain_number
from .._types import OpenPlugin
from .buffers import is_missing, narrow, to_buffer, vary_together
from .launch import Launcher

# The compiled forms that one op keeps, each for other numbers or lists of other lengths.
_MOST_FORMS = 256


class Slot(NamedTuple):
    """Stands for an array among the values that a compiled form is made for."""

    number: int
    dtype: str | None  # what it was before JAX had it


def _fill(form: Any, fill: Callable[[Slot], Any]) -> Any:
    if isinstance(form, Slot):
        return fill(form)
    return [_fill(item, fill) for item in form] if isinstance(form, tuple) else form


def _is_key(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jax.dtypes.prng_key))


class JaxOp:
    def __init__(self, plugin: OpenPlugin, name: str) -> None:
        self._plugin = plugin
        self._binder = binder = Binder(plugin.name, plugin._info(name))
        if binder.info.unreadable:
            raise UnusableError(f"{binder.title}: needs a newer archload: {binder.info.unreadable}")
        self._launcher = Launcher(plugin, binder)
        self._compiled = lru_cache(_MOST_FORMS)(self._compile)

    def call(self, values: Values) -> Any:
        return as_results(self._results(self._binder.with_signed_seeds(values), {}))

    def _results(self, values: Values, dtypes: dict[int, str]) -> list[Any]:
        arrays: list[Any] = []
        form = tuple(self._form(at, each, dtypes.get(at), arrays) for at, each in enumerate(values))
        if not (reason := self._launcher.why_not_traceable(values)):
            return self._compiled(form, repr(form))(*arrays)  # type: ignore[no-any-return]
        if isinstance(jnp.zeros(()), jax.core.Tracer) or any(
            isinstance(array, jax.core.Tracer) for array in arrays
        ):
            raise InvalidArgumentError(
                f"{self._binder.title}: cannot run under jax.jit, grad or vmap, as {reason}. "
                "Call it outside them"
            )
        return self._launcher.run(self._with_buffers(form, arrays))

    def _form(self, place: int, value: Any, dtype: str | None, arrays: list[Any]) -> Any:
        """The value as something that can be hashed. Its arrays are added to `arrays`."""
        binder = self._binder
        if value is None and place == binder.seed:
            raise binder.refusal(place, "is missing. Pass a jax.random.key")
        if isinstance(value, (list, tuple)):
            return tuple(self._form(place, item, None, arrays) for item in value)
        if place in binder.tensors and isinstance(value, (jax.Array, np.ndarray)):
            if place == binder.seed and value.shape == (2,) and value.dtype == np.uint32:
                value = jax.random.wrap_key_data(value)  # from jax.random.PRNGKey
            if isinstance(value, np.ndarray) and value.dtype.kind in "iu":
                dtype = value.dtype.name
                value = (
                    narrow(value, partial(binder.refusal, place)) if is_missing(dtype) else value
                )
            arrays.append(value if isinstance(value, jax.Array) else jnp.asarray(value))
            return Slot(len(arrays) - 1, dtype)
        if isinstance(value, jax.core.Tracer):
            raise binder.refusal(place, "is traced, and must be a Python value. Make it static")
        if value is None or type(value) in (bool, int, float, str):
            return value
        try:
            return dtype_name(value) or plain_number(value)
        except TypeError as error:
            raise binder.refusal(place, f"cannot be passed with JAX's arrays: {error}") from error

    def _with_buffers(self, form: Values, arrays: Any) -> Values:
        return tuple(_fill(form, lambda slot: to_buffer(arrays[slot.number], slot.dtype)))

    def _compile(self, form: Values, spelling: str) -> Callable[..., Any]:
        """`spelling` tells apart what Python takes for equal: 1, 1.0 and True, or 0.0 and -0.0."""

        @jax.custom_vjp  # type: ignore[untyped-decorator]
        def run(*arrays: Any) -> list[Any]:
            return self._launcher.run(self._with_buffers(form, [*map(jnp.asarray, arrays)]))

        def forward(*primals: Any) -> Any:
            arrays = [primal.value for primal in primals]
            results = run(*arrays)
            # Which ones need gradients, in a form that JAX passes on without tracing it.
            needed = [() if primal.perturbed else None for primal in primals]
            return results, (arrays, results, needed)

        def backward(saved: Any, incoming: list[Any]) -> Values:
            arrays, results, needed = jax.tree.map(jnp.asarray, saved)  # JAX may have kept numbers
            incoming = jax.tree.map(
                lambda each: jnp.asarray(each) if isinstance(each, float) else each, incoming
            )
            return self._gradients(form, arrays, results, needed, incoming)

        run.defvjp(forward, backward, symbolic_zeros=True)

        def together(*arrays: Any) -> Any:
            data = [jax.random.key_data(each) if _is_key(each) else each for each in arrays]
            results = run(*vary_together(list(arrays), data))
            # Beside a gradient, what else an op writes is a buffer, which counts as a constant.
            count = len(self._binder.outputs) if self._binder.info.backward else len(results)
            return [*results[:count], *jax.lax.stop_gradient(results[count:])]

        together.__name__ = self._binder.info.name
        return jax.jit(together, inline=True)  # type: ignore[no-any-return]

    @cached_property
    def _backward(self) -> JaxOp:
        return JaxOp(self._plugin, str(self._binder.info.backward))

    def _gradients(
        self, form: Values, arrays: Any, results: Any, needed: Any, incoming: list[Any]
    ) -> Values:
        binder = self._binder
        gradients = [None] * len(arrays)
        if all(isinstance(each, SymbolicZero) for each in jax.tree.leaves(incoming)):
            return tuple(gradients)
        if not binder.info.backward:
            raise OpFailedError(
                f"{binder.title} has no gradient, as its plugin declares no backward op for it."
            )
        backward = self._backward
        values = _fill(form, lambda slot: arrays[slot.number])
        made = self._launcher.output_types(self._with_buffers(form, arrays))
        after = dict(zip((*binder.outputs, *self._launcher.updated), results, strict=True))
        arguments, dtypes, outgoing = list(backward._binder.defaults), {}, {}
        for at, (role, place) in enumerate(binder.parsed["backward"]):
            if role == "saved":
                arguments[at] = after.get(place, values[place])
                if place in made:
                    dtypes[at] = made[place][0]
                elif isinstance(form[place], Slot):
                    dtypes[at] = form[place].dtype
            elif role == "incoming":
                gradient = incoming[binder.outputs.index(place)]
                is_zero = isinstance(gradient, SymbolicZero)
                arguments[at] = jnp.zeros_like(after[place]) if is_zero else gradient
            elif role == "outgoing":
                outgoing[place] = backward._binder.outputs.index(at)
        returned = backward._results(tuple(arguments), dtypes)
        for place in binder.tensors:
            for slot in jax.tree.leaves(_fill(form[place], lambda slot: slot.number)):
                if needed[slot] is None or place in binder.outputs:
                    continue
                if place not in outgoing:
                    raise OpFailedError(
                        f"{binder.title} has no gradient for {binder.names[place]!r}. "
                        "Pass it through jax.lax.stop_gradient."
                    )
                gradients[slot] = returned[outgoing[place]]
        return tuple(gradients)
