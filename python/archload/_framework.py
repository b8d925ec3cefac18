"""What DLPack leaves out, for a framework that archload knows nothing else about."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import _imported
from ._devices import CUDA, CUDA_MANAGED

_DLPACK_VERSION = (1, 1)
# DLPack's codes for dtypes that NumPy (with ml_dtypes) holds but will not export.
_UNEXPORTED_DTYPES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12, "float8_e8m0fnu": 14}

Shape = tuple[int, ...]
Make = Callable[[Shape, Shape, Any], Any]
Maker = tuple[Make, Any]


def dtype_in(arrays: Any, name: str) -> Any:
    if not hasattr(arrays, name):
        raise TypeError(f"{arrays.__name__} has no {name}")
    return getattr(arrays, name)


def in_any_order(empty: Callable[[Shape, Any], Any], permute: Callable[[Any, Any], Any]) -> Make:
    """`make(shape, strides, dtype)`, for a framework that allocates only in row-major order."""

    def make(shape: Shape, strides: Shape, dtype: Any) -> Any:
        order = sorted(range(len(shape)), key=strides.__getitem__, reverse=True)
        if order == sorted(order):
            return empty(shape, dtype)
        stored = empty(tuple(shape[axis] for axis in order), dtype)
        return permute(stored, tuple(order.index(axis) for axis in range(len(order))))

    return make


def numpy_maker(dtype_name: str) -> Maker:
    import numpy

    if dtype_name in _UNEXPORTED_DTYPES and _imported.ml_dtypes is None:
        raise TypeError(f"NumPy has no {dtype_name} until ml_dtypes is imported")
    return in_any_order(numpy.empty, numpy.transpose), numpy.dtype(dtype_name)


def call_dlpack(tensor: Any, stream: int | None) -> object:
    try:
        return tensor.__dlpack__(stream=stream, max_version=_DLPACK_VERSION, copy=False)
    except TypeError:  # a producer from before DLPack 1.0
        return tensor.__dlpack__() if stream is None else tensor.__dlpack__(stream=stream)


class Framework:
    """Any producer of DLPack. Where it offers the C exchange API, that replaces the methods."""

    always_writable = False
    immutable = False
    is_torch = False
    is_stand_in = False
    has_torch_function = False

    def __init__(self, tensor_type: type) -> None:
        self.package = tensor_type.__module__.partition(".")[0]

    def torch_getters(self, tensor: Any) -> object:
        return None

    def share(self, tensor: Any, stream: int) -> tuple[object, int | None]:
        """A DLPack capsule whose data is ready on `stream`, and any dtype code to correct it by."""
        try:
            return self.export(tensor, stream), None
        except (BufferError, RuntimeError):
            code = _UNEXPORTED_DTYPES.get(str(getattr(tensor, "dtype", "")))
            if code is None:
                raise
        return self.export(tensor.view(f"i{tensor.itemsize}"), stream), code

    def export(self, tensor: Any, stream: int) -> object:
        on_gpu = stream != 0 and tensor.__dlpack_device__()[0] in (CUDA, CUDA_MANAGED)
        return call_dlpack(tensor, stream if on_gpu else None)

    def current_stream(self, gpu: int) -> int:
        return 0

    def allocate_on_cpu(self, size: int) -> tuple[int, object] | None:
        """The address and the owner, or None to use the C heap, as NumPy does."""
        return None

    def allocate_on_gpu(self, gpu: int, size: int, stream: int | None) -> tuple[int, object]:
        """The address and the owner of GPU memory for use on `stream`, or on the current one."""
        raise MemoryError("the tensors' framework offers no allocator for this stream")

    def maker(self, like: Any, dtype_name: str, gpu: int | None, stream: int | None) -> Maker:
        """What makes an op's outputs on that GPU or the CPU, and the dtype to pass to it."""
        if gpu is None and hasattr(like, "__array_interface__"):
            return numpy_maker(dtype_name)
        if not hasattr(like, "__array_namespace__") or stream is not None:
            raise TypeError(f"{self.package} offers no allocator for it. Pass the output")
        arrays, device = like.__array_namespace__(), like.device

        make = in_any_order(
            lambda shape, dtype: arrays.empty(shape, dtype=dtype, device=device),
            lambda stored, axes: arrays.permute_dims(stored, axes),
        )
        return make, dtype_in(arrays, dtype_name)

    def draw_seed(self, like: Any, stream: int | None) -> object:
        """One int64 beside `like`, from the framework's generator. None if it has none."""
        if not hasattr(like, "__array_interface__"):
            return None
        return _imported.numpy.random.randint(2**63 - 1, size=1, dtype="int64")

    def keep_for_stream(self, tensor: Any, stream: int) -> None:
        """Stops its memory being used again before the work that is now on `stream` is done."""
