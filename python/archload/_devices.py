"""The ways to spell a device and a stream."""

from __future__ import annotations

from . import _imported
from ._errors import InvalidArgumentError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._types import Device

ANY, CPU, CUDA, CUDA_MANAGED = 0, 1, 2, 13


def _current_gpu() -> int:
    torch = _imported.torch
    return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else 0


def parse_device(device: Device) -> tuple[int, int]:
    """The type and the index of the C API's archload_device."""
    if device is None:
        return ANY, 0
    number = getattr(device, "id", device)
    text = f"cuda:{number}" if isinstance(number, int) else str(device).strip().lower()
    if text in ("cpu", "cpu:0"):
        return CPU, 0
    if text == "cuda":
        return CUDA, _current_gpu()
    kind, _, index = text.partition(":")
    if kind == "cuda" and index.isdecimal() and len(index) < 10:
        return CUDA, int(index)
    raise InvalidArgumentError(
        f"{device!r} is not a device. Write 'cpu', 'cuda', 'cuda:1' or a GPU's number."
    )


def parse_stream(stream: object) -> int | None:
    """The cudaStream_t behind an int, or behind a stream of PyTorch, CuPy or cuda.core."""
    if stream is None:
        return None
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if type(handle) is not int or not 0 <= handle < 2**64:
        raise InvalidArgumentError(f"{stream!r} is neither a CUDA stream nor its handle.")
    return handle
