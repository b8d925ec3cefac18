"""What DLPack leaves out about each framework.

A framework is only ever taken from sys.modules, after one of its tensors has turned up.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from ._devices import CUDA, CUDA_MANAGED

_DLPACK_VERSION = (1, 1)
_NO_SYNCHRONISATION = -1
# DLPack's codes for dtypes that NumPy (with ml_dtypes) and older PyTorch hold but will not export.
_UNEXPORTED_DTYPES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}

Shape = tuple[int, ...]
Maker = tuple[Callable[[Shape, Shape, Any], Any], Any]


def _dtype_in(arrays: Any, name: str) -> Any:
    if not hasattr(arrays, name):
        raise TypeError(f"{arrays.__name__} has no {name}")
    return getattr(arrays, name)


def _numpy_maker(dtype_name: str) -> Maker:
    import numpy

    if dtype_name in _UNEXPORTED_DTYPES and "ml_dtypes" not in sys.modules:
        raise TypeError(f"NumPy has no {dtype_name} until ml_dtypes is imported")
    return lambda shape, strides, dtype: numpy.empty(shape, dtype), numpy.dtype(dtype_name)


def _refuse_jax_tracer(value: object) -> None:
    if isinstance(value, getattr(sys.modules.get("jax.core"), "Tracer", ())):
        raise TypeError("it is a JAX tracer, and ops cannot run under jax.jit, grad or vmap")


def _call_dlpack(tensor: Any, stream: int | None) -> object:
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

    def __init__(self, tensor_type: type) -> None:
        self.package = tensor_type.__module__.partition(".")[0]

    def torch_getters(self, tensor: Any) -> object:
        return None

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

    def maker(self, like: Any, dtype_name: str, gpu: int | None, stream: int | None) -> Maker:
        """What makes an op's outputs on that GPU or the CPU, and the dtype to pass to it."""
        if gpu is None and hasattr(like, "__array_interface__"):
            return _numpy_maker(dtype_name)
        if not hasattr(like, "__array_namespace__") or stream is not None:
            raise TypeError(f"{self.package} offers no allocator for it. Pass the output")
        arrays, device = like.__array_namespace__(), like.device

        def make(shape: Shape, strides: Shape, dtype: Any) -> Any:
            return arrays.empty(shape, dtype=dtype, device=device)

        return make, _dtype_in(arrays, dtype_name)


class Immutable(Framework):
    """A framework whose arrays must never change, though its exports may not say so."""

    immutable = True

    def share(self, tensor: Any, stream: int) -> tuple[object, int | None]:
        _refuse_jax_tracer(tensor)
        return super().share(tensor, stream)

    def maker(self, like: Any, dtype_name: str, gpu: int | None, stream: int | None) -> Maker:
        name = "TensorFlow" if self.package == "tensorflow" else "JAX"
        raise TypeError(
            f"the inputs are {name} arrays, which can never be written. "
            "Pass the output as an array of NumPy, CuPy or PyTorch"
        )


class Torch(Framework):
    always_writable = True
    is_torch = True

    def __init__(self, tensor_type: Any) -> None:
        super().__init__(tensor_type)
        plain = sys.modules["torch"].Tensor.__torch_dispatch__
        self.is_stand_in = getattr(tensor_type, "__torch_dispatch__", plain) is not plain

    def torch_getters(self, tensor: Any) -> object:
        from ._torch_getters import find_getters

        return find_getters(tensor)

    def refuse_stand_in(self, tensor: Any) -> None:
        raise BufferError(f"it is a {type(tensor).__name__}, which only stands for memory")

    def export(self, tensor: Any, stream: int) -> object:
        # Unlike __dlpack__, this takes parameters, and any current device.
        return sys.modules["torch"].utils.dlpack.to_dlpack(tensor)

    def view_as_integers(self, tensor: Any) -> object:
        return tensor.view(getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}"))

    def refuse_unless_plain(self, tensor: Any, address: int) -> None:
        if tensor.is_conj() or tensor.is_neg():
            raise BufferError("it is a lazy view. Call resolve_conj() and resolve_neg() first")
        if address == tensor.storage_offset() * tensor.element_size() and 0 not in tensor.shape:
            raise BufferError("it has no memory")

    def current_stream(self, gpu: int) -> int:
        return int(sys.modules["torch"].cuda.current_stream(gpu).cuda_stream)

    def allocate_on_cpu(self, size: int) -> tuple[int, object]:
        torch = sys.modules["torch"]
        memory = torch.empty(size, dtype=torch.uint8, device="cpu")
        return memory.data_ptr(), memory

    def allocate_on_gpu(self, gpu: int, size: int, stream: int | None) -> tuple[int, object]:
        make, dtype = self.maker(None, "uint8", gpu, stream)
        memory = make((size,), (1,), dtype)
        return memory.data_ptr(), memory

    def maker(self, like: Any, dtype_name: str, gpu: int | None, stream: int | None) -> Maker:
        from ._torch_hooks import maker

        return maker(gpu, stream), _dtype_in(sys.modules["torch"], dtype_name)


class Cupy(Framework):
    def export(self, tensor: Any, stream: int) -> object:
        return _call_dlpack(tensor, _NO_SYNCHRONISATION)

    def current_stream(self, gpu: int) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(gpu).ptr)

    def stream_object(self, gpu: int, stream: int | None) -> Any:
        cuda = sys.modules["cupy"].cuda
        if stream is None:
            return cuda.get_current_stream(gpu)
        if hasattr(cuda.Stream, "from_external"):  # from CuPy 14
            return cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, stream)))
        return cuda.ExternalStream(stream, gpu)

    def allocate_on_gpu(self, gpu: int, size: int, stream: int | None) -> tuple[int, object]:
        cuda = sys.modules["cupy"].cuda
        with cuda.Device(gpu), self.stream_object(gpu, stream):
            memory = cuda.alloc(size)
        return memory.ptr, memory

    def maker(self, like: Any, dtype_name: str, gpu: int | None, stream: int | None) -> Maker:
        if gpu is None:
            return _numpy_maker(dtype_name)
        cupy = sys.modules["cupy"]

        def make(shape: Shape, strides: Shape, dtype: Any) -> Any:
            with cupy.cuda.Device(gpu), self.stream_object(gpu, stream):
                return cupy.empty(shape, dtype)

        return make, _numpy_maker(dtype_name)[1]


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
            return _BY_PACKAGE[package](tensor_type)
    return Framework(tensor_type)


def maker(like: Any, dtype_name: str, gpu: int | None, stream: int | None) -> Maker:
    if like is None:
        raise TypeError("the call has no tensor whose framework could allocate it")
    return of(type(like)).maker(like, dtype_name, gpu, stream)


def dtype_name(value: Any) -> str | None:
    """The name of a dtype of PyTorch, NumPy, CuPy or JAX. None for any other value."""
    if isinstance(value, getattr(sys.modules.get("torch"), "dtype", ())):
        return str(value).removeprefix("torch.")
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, (numpy.dtype, type)):
        return None
    return str(numpy.dtype(value))


def is_symbolic(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool))


def plain_number(value: Any) -> bool | int | float:
    """The built-in number behind a NumPy scalar, an enum member or the like."""
    _refuse_jax_tracer(value)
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
