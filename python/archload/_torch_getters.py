"""PyTorch's own C++ functions that describe a tensor, with what DLPack leaves out.

Asking through Python costs each tensor a fifth of a whole call, so that is kept for a PyTorch in
which these are not found.
"""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

import torch

# A mangled name holds its argument's type, and the last is of PyTorch's stable C interface.
_SYMBOLS = (
    "_ZN2at6native6is_negERKNS_6TensorE",
    "_ZN2at6native7is_conjERKNS_6TensorE",
    "aoti_torch_get_storage_offset",
)
_DESCRIBE_SYMBOL = "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensor"


class Getters(NamedTuple):
    tensor_at: int  # the offset of the at::Tensor in a Python tensor
    is_neg: int
    is_conj: int
    storage_offset: int
    describe: int  # 0 in a release from before DLPack's C exchange API


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def find_getters(tensor: Any) -> Getters | None:
    """For the type of this tensor."""
    if not issubclass(type(tensor), torch.Tensor):
        return None
    try:
        library = ctypes.CDLL(torch._C.__file__)
        functions = [library[name] for name in _SYMBOLS] + [
            getattr(library, _DESCRIBE_SYMBOL, None)
        ]
        with torch._C.DisableTorchFunction():
            implementation = tensor._cdata
    except (AttributeError, OSError):
        return None
    # An at::Tensor is one pointer, and its place in the object differs between releases.
    word = ctypes.sizeof(ctypes.c_size_t)
    words = (ctypes.c_size_t * (torch.Tensor.__base__.__basicsize__ // word)).from_address(
        id(tensor)
    )
    places = [word * index for index, value in enumerate(words) if value == implementation]
    return Getters(places[0], *map(_address, functions)) if len(places) == 1 else None
