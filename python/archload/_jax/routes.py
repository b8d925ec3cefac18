"""Whether a call with JAX's arrays goes through XLA, or reads them as any other framework's."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from .._binding import Values
from .._frameworks import Lent
from .._native_op import NativeOp, items_of
from .calls import JaxOp

# Kept for good, as XLA's compiled functions are.
_ops: dict[tuple[str, str], JaxOp] = {}


def _lent(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_lent(item) for item in value]
    return Lent(value) if isinstance(value, jax.Array) else value


def serve(op: NativeOp, values: Values) -> Any:
    binder = op._binder
    # XLA can read NumPy's arrays as constants, but cannot write them.
    foreign = [
        place
        for place in binder.tensors
        for item in items_of(values[place])
        if item is not None
        and not isinstance(item, jax.Array)
        and (place in binder.written or not isinstance(item, np.ndarray))
    ]
    if not (foreign or op._is_placed):
        if (key := (op._plugin._key, op.name)) not in _ops:
            _ops[key] = JaxOp(op._plugin, op.name)
        return _ops[key].call(values)
    for place, value in enumerate(values):
        if any(isinstance(item, jax.core.Tracer) for item in items_of(value)):
            if foreign:
                raise binder.refusal(
                    foreign[0], "must be JAX's array, as the call is traced by JAX"
                )
            raise binder.refusal(place, "is traced by JAX, so the op cannot be placed by on()")
    return op._call_with(tuple(map(_lent, values)))
