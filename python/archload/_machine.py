"""What needs no plugin: GPUs, CUDA's libraries and inspection."""

from __future__ import annotations

from types import SimpleNamespace

from . import _core
from ._paths import with_own_site_packages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._types import AnyPath, Paths


class CudaLibrary(SimpleNamespace):
    """Where a CUDA library is, and which step of the search found it."""

    path: str
    found_via: str


def gpu_count() -> int:
    """The number of GPUs that CUDA would show; 0 without a working driver."""
    return _core.gpu_count()


def gpu_capability(index: int = 0) -> tuple[int, int]:
    """A GPU's compute capability, such as (9, 0)."""
    return _core.gpu_capability(index)


def find_cuda_library(
    name: str, *, cuda_major: int | None = None, site_packages: Paths = (), load: bool = False
) -> CudaLibrary | None:
    """Finds a CUDA library by short name ("cudart", "nvrtc", "driver") or exact soname.

    Without `cuda_major` it is the one already loaded, else the newest that the driver can run.
    `load` also loads it, with what it needs, so that its soname resolves from then on.
    """
    folders = with_own_site_packages(site_packages)
    found = _core.find_cuda_library(name, cuda_major or 0, folders, bool(load))
    return CudaLibrary(path=found[0], found_via=found[1]) if found else None


def inspect(path: AnyPath) -> dict[str, Any]:
    """What any library holds, with the keys of `archload inspect --json`. Runs none of its code."""
    import json

    return dict(json.loads(_core.inspect(path)))
