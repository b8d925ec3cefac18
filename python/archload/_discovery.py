"""Finding plain libraries, and the plugins that are installed."""

from __future__ import annotations

from . import _core, _imported
from ._devices import parse_device
from ._errors import InvalidArgumentError
from ._paths import as_list, with_own_site_packages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._types import Device, Paths


def _cuda_text(cuda: str | int | tuple[int, ...] | None) -> str:
    if cuda is None:
        torch_version = getattr(_imported.torch, "version", None)
        return getattr(torch_version, "cuda", None) or ""
    return ".".join(map(str, cuda)) if isinstance(cuda, tuple) else str(cuda)


def find_variant(
    name: str,
    root: Paths,
    *,
    cuda: str | int | tuple[int, ...] | None = None,
    device: Device = None,
    precise: bool = False,
    strict: bool | None = None,
    variant: str | None = None,
) -> str:
    """The path of the plain library that a device should get, for ctypes or torch.ops.load_library.

    The CUDA libraries that the file needs are loaded. The file itself is not.

    Args:
        name: "foo" for libfoo.so, foo.abi3.so, libfoo_cuda128.so or libfoo_cpu.so.
        root: the folder that holds those files or their variant folders, or several such folders.
        cuda: the version to match, such as "12.8". By default PyTorch's if that is imported, or
            else the newest that the driver can run.
        device: the one device to serve. By default every visible GPU that can be served, or else
            the CPU.
        precise: never take fast math, which is what sm90/ counts as.
        strict: only the arch tier counts.
        variant: the one folder that GPUs may use.

    Raises:
        archload.Error: its first line is the cause, and its `report` lists every candidate.
    """
    roots = as_list(root)
    if not roots:
        raise InvalidArgumentError("find_variant needs a root.")
    return _core.find_variant(
        name,
        roots,
        with_own_site_packages(),
        bool(precise),
        None if strict is None else bool(strict),
        str(variant or ""),
        parse_device(device),
        _cuda_text(cuda),
    )


def list_plugins(roots: Paths = ()) -> list[str]:
    """The names of the plugins that `open` finds with these roots. Runs none of their code."""
    return _core.list_plugins(as_list(roots))
