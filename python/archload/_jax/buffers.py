"""An op's tensors as XLA holds them.

Unless jax_enable_x64 is on, JAX has no 64-bit arrays. XLA then holds an int64 as two uint32, the
low one first, and the program sees it as an int32, if its values fit.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import _core

Shape = tuple[int, ...]


def dtype_name(dtype: Any) -> str:
    return _core.dtype_names.get(dtype, dtype) if isinstance(dtype, str) else jnp.dtype(dtype).name


def is_missing(dtype: str) -> bool:
    """Whether JAX would turn it into a narrower dtype."""
    return bool(jax.dtypes.canonicalize_dtype(dtype) != jnp.dtype(dtype))


class Buffer(NamedTuple):
    """A tensor's dtype and shape for the op, and the array that holds its bytes."""

    dtype: str
    shape: Shape
    array: Any


def holder_of(dtype: str, shape: Shape) -> jax.ShapeDtypeStruct:
    if is_missing(dtype):
        return jax.ShapeDtypeStruct((*shape, 2), jnp.uint32)
    return jax.ShapeDtypeStruct(shape, jnp.dtype(dtype))


def _widen(array: Any) -> Any:
    high = array >> 31 if array.dtype == np.int32 else jnp.zeros_like(array)
    return jnp.stack([array, high], -1).astype(jnp.uint32)


def to_buffer(array: Any, dtype: str | None = None) -> Buffer:
    """`dtype` is what it was before JAX had it."""
    if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        return Buffer("int64", (1,), jax.random.bits(array, (1, 2), jnp.uint32))
    if dtype is None or not is_missing(dtype):
        return Buffer(dtype_name(array.dtype), array.shape, array)
    return Buffer(dtype, array.shape, _widen(array))


def narrow(wide: Any, refusal: Callable[[str], Exception]) -> Any:
    """NumPy's 64-bit integers as 32-bit ones."""
    narrowed = wide.astype(wide.dtype.name.replace("64", "32"))
    if (narrowed != wide).any():
        raise refusal("has a value that needs 64 bits, and so jax_enable_x64")
    return narrowed


def from_holder(holder: Any, dtype: str, refusal: Callable[[str], Exception]) -> Any:
    if not is_missing(dtype):
        return holder
    low = holder[..., 0].astype(jax.dtypes.canonicalize_dtype(dtype))

    def on_the_host(words: Any) -> Any:
        return narrow(np.ascontiguousarray(words).view(dtype)[..., 0], refusal)

    def fail() -> Any:
        return low | jax.pure_callback(on_the_host, low, holder, vmap_method="expand_dims")

    return jax.lax.cond((_widen(low) == holder).all(), lambda: low, fail)


def vary_together(arrays: list[Any], sources: list[Any]) -> list[Any]:
    """Under shard_map, marks the arrays as differing between shards wherever a source does.

    Any op of JAX's own does that for its operands. XLA removes this one again.
    """
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return arrays
    anything = jnp.stack([each.ravel()[:0].astype(bool).any() for each in sources]).any()
    return [jax.lax.select(anything, array, array) for array in arrays]
