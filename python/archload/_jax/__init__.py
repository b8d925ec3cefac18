"""The bridge to JAX, imported once one of its arrays has turned up.

calls (jit and gradients) -> launch (one call of XLA's FFI) -> native/xla_handler.cpp
"""

import jax

from .._errors import UnusableError

_OLDEST = 0, 6, 2

if jax.__version_info__ < _OLDEST:
    raise UnusableError(
        f"archload needs JAX {'.'.join(map(str, _OLDEST))} or later, and this is "
        f"{jax.__version__}. Upgrade it."
    )
