"""What the native call path asks PyTorch. Imported once one of its tensors has turned up.

Some of these are private to PyTorch, and stand here because each call pays for them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.utils._python_dispatch

forward_ad = torch.autograd.forward_ad
python_dispatch = torch.utils._python_dispatch
dispatch_mode_count = torch._C._len_torch_dispatch_stack
numel = torch.Tensor.numel
is_grad_enabled = torch.is_grad_enabled
increment_versions: Any = torch._C._increment_version
if torch.__version__ < "2.5":  # where it takes one tensor
    increment_versions = lambda tensors: [*map(torch.autograd.graph.increment_version, tensors)]  # noqa: E731


def tensors_in(value: object) -> list[torch.Tensor]:
    if isinstance(value, (list, tuple)):
        return [item for item in value if isinstance(item, torch.Tensor)]
    return [value] if isinstance(value, torch.Tensor) else []


def note_written(value: object) -> None:
    """So that autograd refuses a gradient that needs the values from before."""
    increment_versions(tensors_in(value))


def is_lazy(tensor: torch.Tensor) -> bool:
    """Whether a bit, which DLPack drops, says that its memory is not its value."""
    return bool(tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor())


def needs_the_dispatcher(value: object) -> bool:
    """Whether it holds a tensor that only PyTorch can turn into plain memory, or into a shape."""
    return any(
        tensor.is_meta or is_lazy(tensor) or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        for tensor in tensors_in(value)
    )


def maker(gpu: int | None, stream: int | None) -> Callable[[Any, Any, Any], torch.Tensor]:
    """`make(shape, strides, dtype)`, for use on that stream or else on the current one."""
    # What Inductor's own code allocates with: torch.empty without its parser and its dispatch.
    direct: Any = torch._C._dynamo.guards
    if gpu is None:
        return direct._empty_strided_cpu  # type: ignore[no-any-return]
    on_current_gpu: Callable[[Any, Any, Any], torch.Tensor] = direct._empty_strided_cuda
    if stream is None and torch.cuda.device_count() == 1:
        return on_current_gpu
    current_gpu = torch._C._cuda_getDevice
    owner: Any = None
    if stream is not None:
        owner = torch.cuda.ExternalStream(stream, gpu) if stream else torch.cuda.default_stream(gpu)

    def make(shape: Any, strides: Any, dtype: Any) -> torch.Tensor:
        if owner is None and current_gpu() == gpu:
            return on_current_gpu(shape, strides, dtype)
        with torch.cuda.stream(owner):
            return torch.empty(shape, dtype=dtype, device=torch.device("cuda", gpu))

    return make
