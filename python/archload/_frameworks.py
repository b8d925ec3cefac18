"""What DLPack leaves out about each framework.

A framework is only ever taken from sys.modules, after one of its tensors has turned up.
"""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any

from ._devices import CUDA, CUDA_MANAGED

_DLPACK_VERSION = (1, 1)
_NO_SYNCHRONISATION = -1
# DLPack's codes for dtypes that NumPy (with ml_dtypes) and older PyTorch hold but will not export.
_UNEXPORTED_DTYPES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}


def _call_dlpack(tensor: Any, stream: int | None) -> object:
    try:
        return tensor.__dlpack__(stream=stream, max_version=_DLPACK_VERSION, copy=False)
    except TypeError:  # a producer from before DLPack 1.0
        return tensor.__dlpack__() if stream is None else tensor.__dlpack__(stream=stream)


class Framework:
    """Any producer of DLPack. Where it offers the C exchange API, that replaces the methods."""

    always_writable = False
    immutable = False
    has_lazy_views = False

    def share(self, tensor: Any, stream: int) -> tuple[object, int | None]:
        """A DLPack capsule whose data is ready on `stream`, and any dtype code to correct it by."""
        try:
            return self.export(tensor, stream), None
        except (BufferError, RuntimeError):
            code = _UNEXPORTED_DTYPES.get(str(getattr(tensor, "dtype", "")).removeprefix("torch."))
            if code is None:
                raise
        return self.export(self.view_as_integers(tensor), stream), code

    def view_as_integers(self, tensor: Any) -> object:
        return tensor.view(f"i{tensor.itemsize}")

    def export(self, tensor: Any, stream: int) -> object:
        on_gpu = stream != 0 and tensor.__dlpack_device__()[0] in (CUDA, CUDA_MANAGED)
        return _call_dlpack(tensor, stream if on_gpu else None)

    def current_stream(self, gpu: int) -> int:
        return 0

    def allocate_on_cpu(self, size: int) -> tuple[int, object] | None:
        """The address and the owner, or None to use the C heap, as NumPy does."""
        return None

    def allocate_on_gpu(self, gpu: int, size: int, stream: int | None) -> tuple[int, object]:
        """The address and the owner of GPU memory for use on `stream`, or on the current one."""
        raise MemoryError("the tensors' framework offers no allocator for this stream")


class Immutable(Framework):
    """A framework whose arrays must never change, though its exports may not say so."""

    immutable = True


class Torch(Framework):
    always_writable = True
    has_lazy_views = True

    def export(self, tensor: Any, stream: int) -> object:
        # Unlike __dlpack__, this takes parameters, and any current device.
        return sys.modules["torch"].utils.dlpack.to_dlpack(tensor)

    def view_as_integers(self, tensor: Any) -> object:
        return tensor.view(getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}"))

    def refuse_lazy_view(self, tensor: Any) -> None:
        if tensor.is_conj() or tensor.is_neg():
            raise BufferError("it is a lazy view. Call resolve_conj() and resolve_neg() first")

    def current_stream(self, gpu: int) -> int:
        return int(sys.modules["torch"].cuda.current_stream(gpu).cuda_stream)

    def allocate_on_cpu(self, size: int) -> tuple[int, object]:
        torch = sys.modules["torch"]
        memory = torch.empty(size, dtype=torch.uint8, device="cpu")
        return memory.data_ptr(), memory

    def allocate_on_gpu(self, gpu: int, size: int, stream: int | None) -> tuple[int, object]:
        torch = sys.modules["torch"]
        if stream is None:
            owner = None
        elif stream == 0:
            owner = torch.cuda.default_stream(gpu)
        else:
            owner = torch.cuda.ExternalStream(stream, gpu)
        with torch.cuda.stream(owner):
            memory = torch.empty(size, dtype=torch.uint8, device=torch.device("cuda", gpu))
        return memory.data_ptr(), memory


class Cupy(Framework):
    def export(self, tensor: Any, stream: int) -> object:
        return _call_dlpack(tensor, _NO_SYNCHRONISATION)

    def current_stream(self, gpu: int) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(gpu).ptr)

    def allocate_on_gpu(self, gpu: int, size: int, stream: int | None) -> tuple[int, object]:
        cuda = sys.modules["cupy"].cuda
        if stream is None:
            owner = cuda.get_current_stream(gpu)
        elif hasattr(cuda.Stream, "from_external"):  # from CuPy 14
            owner = cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, stream)))
        else:
            owner = cuda.ExternalStream(stream, gpu)
        with cuda.Device(gpu), owner:
            memory = cuda.alloc(size)
        return memory.ptr, memory


_BY_PACKAGE = {
    "torch": Torch,
    "cupy": Cupy,
    "jax": Immutable,
    "jaxlib": Immutable,
    "tensorflow": Immutable,
}


def of(tensor_type: type) -> Framework:
    for base in tensor_type.__mro__:
        package = base.__module__.partition(".")[0]
        if package in _BY_PACKAGE:
            return _BY_PACKAGE[package]()
    return Framework()


def plain_number(value: Any) -> bool | int | float:
    """The built-in number behind a NumPy scalar, an enum member or the like."""
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind == "b":
        return bool(value)
    if hasattr(value, "__index__"):
        return int(value)
    if hasattr(value, "__float__") and kind in (None, "f", "V"):
        return float(value)
    raise TypeError(f"{type(value).__name__} is not a kind of tensor, real number or string")


def empty(like: Any, shape: tuple[int, ...], dtype_name: str | None = None) -> Any:
    """A contiguous tensor of the framework and device of `like`, by default of its dtype too."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(like, torch.Tensor):
        return like.new_empty(shape, dtype=getattr(torch, dtype_name) if dtype_name else None)
    if isinstance(of(type(like)), Cupy):
        with like.device:
            return sys.modules["cupy"].empty(shape, dtype_name or like.dtype)
    if hasattr(like, "__array_interface__"):
        return sys.modules["numpy"].empty(shape, dtype_name or like.dtype)
    arrays = like.__array_namespace__()
    dtype = getattr(arrays, dtype_name) if dtype_name else like.dtype
    return arrays.empty(shape, dtype=dtype, device=like.device)
