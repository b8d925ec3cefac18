"""PyTorch's tensors: what kinds there are, their memory and their streams."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .._framework import Framework, Maker, Shape, dtype_in
from . import private

# From PyTorch 2.14 on.
READ_ONLY = getattr(torch.utils.dlpack, "ReadOnlyTensorWrapper", ())


def tensors_in(value: object) -> list[torch.Tensor]:
    if isinstance(value, (list, tuple)):
        return [item for item in value if isinstance(item, torch.Tensor)]
    return [value] if isinstance(value, torch.Tensor) else []


def replace_tensors(value: Any, replace: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    if isinstance(value, (list, tuple)):
        return [replace_tensors(item, replace) for item in value]
    return replace(value) if isinstance(value, torch.Tensor) else value


def is_lazy(tensor: torch.Tensor) -> bool:
    """Whether a bit, which DLPack drops, says that its memory is not its value."""
    return bool(tensor.is_neg() or tensor.is_conj() or private.has_no_memory(tensor))


def only_stands_for_memory(tensor_type: Any) -> bool:
    return tensor_type.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def needs_gradient(tensor: torch.Tensor) -> bool:
    return any(layer.requires_grad for layer in private.layers_of(tensor))


def note_written(tensors: list[torch.Tensor]) -> None:
    """So that autograd refuses a gradient that needs the values from before."""
    private.increment_versions([layer for tensor in tensors for layer in private.layers_of(tensor)])


def draw_seed(device: torch.device) -> torch.Tensor:
    """By an op of PyTorch's own, which graphs, checkpoints and the compiler all know."""
    return torch.randint(2**63 - 1, (1,), device=device)


def stream_object(gpu: int, stream: int) -> Any:
    return torch.cuda.ExternalStream(stream, gpu) if stream else torch.cuda.default_stream(gpu)


def _make_on_gpu(gpu: int, stream: int | None) -> Callable[[Shape, Shape, Any], torch.Tensor]:
    if stream is None and torch.cuda.device_count() == 1:
        return private.empty_on_current_gpu  # type: ignore[no-any-return]
    owner = None if stream is None else stream_object(gpu, stream)

    def make(shape: Shape, strides: Shape, dtype: Any) -> torch.Tensor:
        if owner is None and private.current_gpu() == gpu:
            return private.empty_on_current_gpu(shape, strides, dtype)
        with torch.cuda.stream(owner):
            return torch.empty_strided(shape, strides, dtype=dtype, device=gpu)

    return make


class Torch(Framework):
    always_writable = True
    is_torch = True

    def __init__(self, tensor_type: Any) -> None:
        super().__init__(tensor_type)
        self.is_stand_in = only_stands_for_memory(tensor_type) or issubclass(tensor_type, READ_ONLY)
        self.has_torch_function = (
            tensor_type is not torch.Tensor
            and tensor_type.__torch_function__ is not private.NO_TORCH_FUNCTION
        )

    def torch_getters(self, tensor: Any) -> object:
        return private.find_getters(tensor)

    def refuse_stand_in(self, tensor: Any) -> None:
        raise BufferError(f"it is a {type(tensor).__name__}, which only stands for memory")

    def refuse_unless_plain(self, tensor: Any, address: int) -> None:
        if tensor.is_conj() or tensor.is_neg():
            raise BufferError("it is a lazy view. Call resolve_conj() and resolve_neg() first")
        if address == tensor.storage_offset() * tensor.element_size() and 0 not in tensor.shape:
            raise BufferError("it has no memory")

    def allocate_on_gpu(self, gpu: int, size: int, stream: int | None) -> tuple[int, object]:
        memory = _make_on_gpu(gpu, stream)((size,), (1,), torch.uint8)
        return memory.data_ptr(), memory

    def maker(self, like: Any, dtype_name: str, gpu: int | None, stream: int | None) -> Maker:
        make = private.empty_on_cpu if gpu is None else _make_on_gpu(gpu, stream)
        return make, dtype_in(torch, dtype_name)

    def draw_seed(self, like: Any, stream: int | None) -> object:
        if stream is None or not like.is_cuda:
            return draw_seed(like.device)
        with torch.cuda.stream(stream_object(like.device.index, stream)):
            return draw_seed(like.device)

    def keep_for_stream(self, tensor: Any, stream: int) -> None:
        if tensor.is_cuda:
            tensor.record_stream(stream_object(tensor.device.index, stream))
