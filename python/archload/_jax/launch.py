"""One call of an op as a call of XLA's FFI, which JAX can neither differentiate nor see into."""

from __future__ import annotations

import contextlib
import hashlib
import threading
from functools import partial
from typing import Any

import jax
import numpy as np

from .. import _core
from .._binding import Binder, Values
from .._errors import Error, InvalidArgumentError
from .._sizes import Symbols, evaluate, shape_of
from .._types import OpenPlugin
from .buffers import Buffer, Shape, dtype_name, from_holder, holder_of, is_missing, vary_together
from .targets import gpus, target

_SYMBOLS = Symbols(min, max, lambda: None)
# A call leaves its answer in a place that all equal calls share.
_asking = threading.Lock()


class _Type:
    """All that a declaration reads of a tensor."""

    def __init__(self, buffer: Buffer) -> None:
        self.dtype, self.shape, self.ndim = buffer.dtype, buffer.shape, len(buffer.shape)


def _buffers_in(value: Any) -> list[Buffer]:
    if isinstance(value, Buffer):
        return [value]
    return [item for item in value if isinstance(item, Buffer)] if isinstance(value, list) else []


def _type_of(value: Any) -> Any:
    if isinstance(value, list):
        return [_type_of(item) for item in value]
    return _Type(value) if isinstance(value, Buffer) else value


class Launcher:
    """Takes a value for each argument, with a Buffer for a tensor.

    Gives the op's outputs, its scalar, and then the new values of what else it writes.
    """

    def __init__(self, plugin: OpenPlugin, binder: Binder) -> None:
        self._plugin, self._binder = plugin, binder
        self._declared = dict(zip(binder.outputs, binder.parsed["outputs"], strict=True))
        self._deferred = [at for at, each in self._declared.items() if ["?"] in each["shape"]]
        self.updated = [place for place in binder.written if place not in binder.outputs]

    def why_not_traceable(self, values: Values) -> str | None:
        binder = self._binder
        for place in self._deferred:
            if values[place] is None:
                return f"the size of {binder.names[place]!r} depends on the data"
        return binder.info.result and f"it returns a Python {binder.info.result}"

    def output_types(self, values: Values) -> dict[int, tuple[str, Shape]]:
        """Of those that the call is to allocate. A size that depends on the data is None."""
        binder, types, made = self._binder, [_type_of(value) for value in values], {}
        for place, declared in self._declared.items():
            switch = declared["condition"]
            is_off = switch is not None and (values[switch] is None or values[switch] is False)
            if values[place] is not None or is_off:
                continue
            try:
                dtype = dtype_name(evaluate(declared["dtype"], types, _SYMBOLS))
                made[place] = dtype, tuple(shape_of(declared["shape"], types, _SYMBOLS))
                is_narrowed = is_missing(dtype)
            except (IndexError, AttributeError, TypeError, ZeroDivisionError) as error:
                raise binder.refusal(
                    place, f"cannot be made for these arguments: {error}"
                ) from error
            if any(size is not None and size < 0 for size in made[place][1]):
                raise binder.refusal(place, f"would have the shape {list(made[place][1])}")
            if is_narrowed and "int" not in dtype:
                raise binder.refusal(place, f"is {dtype}, for which JAX needs jax_enable_x64")
        return made

    def run(self, values: Values) -> list[Any]:
        types = self.output_types(values)
        if not self.why_not_traceable(values):
            return self._launch(values, types, True)[1]
        if self._deferred and self._binder.parsed["must_be_kept"]:
            raise InvalidArgumentError(
                f"{self._binder.title}: has side effects and a size that depends on the data, and "
                "JAX would have to run it twice. Pass its outputs"
            )
        # XLA must know each size beforehand. So the op runs until it asks for one, and then again.
        known = {place: each for place, each in types.items() if place not in self._deferred}
        with _asking:
            while True:
                answer, results = self._launch(values, known, False)
                if not isinstance(answer, tuple):
                    break
                place = self._binder.outputs[answer[0]]
                known[place] = types[place][0], answer[1]
        if self._binder.info.result:
            results.insert(len(self._declared), answer)
        return results

    def _launch(
        self, values: Values, made: dict[int, tuple[str, Shape]], is_traceable: bool
    ) -> tuple[Any, list[Any]]:
        """The answer of a call that is not traceable, and the results unless it stopped early."""
        binder = self._binder
        passed = [(place, each) for place in binder.tensors for each in _buffers_in(values[place])]
        operands = [buffer.array for _, buffer in passed]
        # A written operand is also a result, which XLA gives the same memory where it can.
        written = [at for at, (place, _) in enumerate(passed) if place in binder.written]
        types = [*made.values(), *(passed[at][1][:2] for at in written)]
        aliases = {at: len(made) + index for index, at in enumerate(written)}
        tensors = [
            (place, isinstance(values[place], list), *buffer[:2], at)
            for at, (place, buffer) in enumerate(passed)
        ]
        for at, index in aliases.items():
            tensors[at] = *tensors[at][:4], len(operands) + index
        tensors += [
            (place, False, *made[place], len(operands) + at) for at, place in enumerate(made)
        ]

        key = self._prepare(tuple(None if _buffers_in(each) else each for each in values), tensors)
        scratch = self._scratch_bytes(key)
        # One that is only asked for its answer needs a result to wait for.
        spare = [holder_of("uint8", (max(scratch, 1),))] if scratch or not is_traceable else []
        is_kept = binder.parsed["must_be_kept"]
        holders = jax.ffi.ffi_call(
            target(is_traceable and not is_kept),
            [*(holder_of(*each) for each in types), *spare],
            has_side_effect=is_kept,
            vmap_method="sequential",
            input_output_aliases=aliases,
        )(*operands, key=np.int64(key), scratch_bytes=np.int64(scratch))
        answer = None
        if not is_traceable:
            jax.block_until_ready(holders)
            if isinstance(answer := _core.xla_take_answer(key), tuple):
                return answer, []

        places = [*made, *(passed[at][0] for at in written)]
        arrays = [
            from_holder(holder, dtype, partial(binder.refusal, place))
            for holder, (dtype, _), place in zip(holders, types, places, strict=False)
        ]
        new: dict[int, Any] = {
            place: [] for place in binder.written if isinstance(values[place], list)
        }
        for place, array in zip(places, vary_together(arrays, operands), strict=True):
            new[place] = [*new[place], array] if place in new else array
        return answer, [new.get(place) for place in (*binder.outputs, *self.updated)]

    def _prepare(self, others: Values, tensors: list[Any]) -> int:
        """The key depends only on what the call is, so that JAX's caches are right."""
        binder, plugin = self._binder, self._plugin
        text = repr((plugin._fingerprint(), binder.title, others, tensors))
        key = int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little") >> 1
        keywords = binder.names[binder.most :]
        try:
            _core.xla_prepare(key, plugin._handle, binder.info.name, others, keywords, tensors)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgumentError(
                f"{binder.title}: an argument cannot be passed: {error}"
            ) from error
        return key

    def _scratch_bytes(self, key: int) -> int:
        """For a GPU, where it is part of XLA's plan. This also loads the op before any capture."""
        most = 0
        for gpu in gpus():
            # If the call is wrong, or runs on the CPU, then running it will tell.
            with contextlib.suppress(Error):
                most = max(most, _core.xla_scratch_bytes(key, gpu))
        return most
