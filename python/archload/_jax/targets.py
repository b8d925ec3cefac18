"""The names under which XLA knows the native handlers."""

from __future__ import annotations

from functools import cache

import jax

from .. import _core
from .._errors import UnusableError


@cache
def gpus() -> list[int]:
    """The CUDA numbers of those that JAX uses in this process."""
    return [each.local_hardware_id for each in jax.local_devices() if each.platform == "gpu"]


@cache
def target(fits_command_buffers: bool) -> str:
    name = "archload" if fits_command_buffers else "archload_outside_command_buffers"
    # This starts JAX first. A handler that it refused while starting would take JAX down with it.
    jax.devices()
    try:
        for platform in ["cpu", "CUDA"] if gpus() else ["cpu"]:
            handler = _core.xla_handler(platform == "CUDA", fits_command_buffers)
            jax.ffi.register_ffi_target(name, handler, platform=platform)
    except RuntimeError as error:
        raise UnusableError(
            f"JAX {jax.__version__} does not take the handlers of archload {_core.version}. "
            f"Upgrade archload, or use an older JAX. It says: {error}"
        ) from error
    return name
