"""The frameworks that archload knows, and which of them a value belongs to.

A framework is never imported here, and is used only after one of its tensors has turned up.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, ClassVar

from . import _imported
from ._framework import Framework, Maker, Shape, call_dlpack, in_any_order, numpy_maker

_NO_SYNCHRONISATION = -1


class Immutable(Framework):
    """A framework whose arrays must never change, though its exports may not say so."""

    immutable = True

    def maker(self, like: Any, dtype_name: str, gpu: int | None, stream: int | None) -> Maker:
        raise TypeError(
            "the inputs are arrays that can never be written. "
            "Pass the output as an array of NumPy, CuPy or PyTorch"
        )


class Jax(Framework):
    """The native call hands its arrays back, as most go through XLA. The rest come as `Lent`."""

    is_stand_in = True

    def refuse_stand_in(self, tensor: Any) -> None:
        raise BufferError("it is an array of JAX, and the call is one of PyTorch")


class Lent:
    """An array of JAX that a call only reads, beside another framework's."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __dlpack__(self, **options: Any) -> object:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> object:
        return self._array.__dlpack_device__()


class Cupy(Framework):
    # Arrays that another stream may still be using, each with the event that ends that.
    _in_use: ClassVar[dict[object, Any]] = {}

    def export(self, tensor: Any, stream: int) -> object:
        return call_dlpack(tensor, _NO_SYNCHRONISATION)

    def current_stream(self, gpu: int) -> int:
        return int(_imported.cupy.cuda.get_current_stream(gpu).ptr)

    def stream_object(self, gpu: int, stream: int | None) -> Any:
        cuda = _imported.cupy.cuda
        if stream is None:
            return cuda.get_current_stream(gpu)
        if hasattr(cuda.Stream, "from_external"):  # from CuPy 14
            return cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, stream)))
        return cuda.ExternalStream(stream, gpu)

    def allocate_on_gpu(self, gpu: int, size: int, stream: int | None) -> tuple[int, object]:
        cuda = _imported.cupy.cuda
        with cuda.Device(gpu), self.stream_object(gpu, stream):
            memory = cuda.alloc(size)
        return memory.ptr, memory

    def maker(self, like: Any, dtype_name: str, gpu: int | None, stream: int | None) -> Maker:
        if gpu is None:
            return numpy_maker(dtype_name)
        cupy = _imported.cupy

        def empty(shape: Shape, dtype: Any) -> Any:
            with cupy.cuda.Device(gpu), self.stream_object(gpu, stream):
                return cupy.empty(shape, dtype)

        return in_any_order(empty, cupy.transpose), numpy_maker(dtype_name)[1]

    def draw_seed(self, like: Any, stream: int | None) -> object:
        with like.device, self.stream_object(like.device.id, stream):
            return _imported.cupy.random.randint(2**63 - 1, size=1, dtype="int64")

    def keep_for_stream(self, tensor: Any, stream: int) -> None:
        with tensor.device:
            owner = self.stream_object(tensor.device.id, stream)
            if stream != 0 and owner.is_capturing():
                return  # the graph's owner keeps its arrays
            for key, (event, _) in list(self._in_use.items()):
                if event.done:
                    self._in_use.pop(key, None)
            self._in_use[stream, id(tensor)] = owner.record(), tensor


_BY_PACKAGE = {
    "cupy": Cupy,
    "jax": Jax,
    "jaxlib": Jax,
    "tensorflow": Immutable,
    "archload": Immutable,
}


def of(tensor_type: type) -> Framework:
    for base in tensor_type.__mro__:
        package = base.__module__.partition(".")[0]
        if package == "torch":
            from ._torch.tensors import Torch

            return Torch(tensor_type)
        if package in _BY_PACKAGE:
            return _BY_PACKAGE[package](tensor_type)
    return Framework(tensor_type)


def maker(like: Any, dtype_name: str, gpu: int | None, stream: int | None) -> Maker:
    if like is None:
        raise TypeError("the call has no tensor whose framework could allocate it")
    return of(type(like)).maker(like, dtype_name, gpu, stream)


def dtype_name(value: Any) -> str | None:
    """The name of a dtype of PyTorch, NumPy, CuPy or JAX. None for any other value."""
    if isinstance(value, getattr(_imported.torch, "dtype", ())):
        return str(value).removeprefix("torch.")
    numpy = _imported.numpy
    if numpy is None or not isinstance(value, (numpy.dtype, type)):
        return None
    return str(numpy.dtype(value))


def is_numpy_scalar(value: object) -> bool:
    """Such a value is a number or a text, although the newest NumPy gives it `__dlpack__`."""
    return isinstance(value, getattr(_imported.numpy, "generic", ()))


def is_symbolic(value: object) -> bool:
    torch = _imported.torch
    return torch is not None and isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool))


def is_jax_array(value: object) -> bool:
    return isinstance(value, getattr(_imported.jax, "Array", ()))


def holds_torch_values(value: object) -> bool:
    """Whether it is a tensor or a symbolic number of PyTorch, or a list with one."""
    tensor_type = getattr(_imported.torch, "Tensor", ())
    items = value if isinstance(value, list | tuple) else [value]
    return any(isinstance(item, tensor_type) or is_symbolic(item) for item in items)


def plain_number(value: Any) -> bool | int | float:
    """The built-in number behind a NumPy scalar, an enum member or the like."""
    if isinstance(value, getattr(getattr(_imported.jax, "core", None), "Tracer", ())):
        raise TypeError("it is traced by JAX")
    if is_symbolic(value):
        raise TypeError("it is a symbolic number")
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
    torch = _imported.torch
    if torch is not None and isinstance(like, torch.Tensor):
        return like.new_empty(shape, dtype=getattr(torch, dtype_name) if dtype_name else None)
    if isinstance(of(type(like)), Cupy):
        with like.device:
            return _imported.cupy.empty(shape, dtype_name or like.dtype)
    if hasattr(like, "__array_interface__"):
        return _imported.numpy.empty(shape, dtype_name or like.dtype)
    arrays = like.__array_namespace__()
    dtype = getattr(arrays, dtype_name) if dtype_name else like.dtype
    return arrays.empty(shape, dtype=dtype, device=like.device)
