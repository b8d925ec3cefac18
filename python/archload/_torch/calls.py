"""All that a call does for PyTorch before its op runs: autocast, seeds, switches and autograd."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad

from .._binding import Binder, Run, Values
from .._errors import InvalidArgumentError
from .._frameworks import is_symbolic
from . import private
from .copies import with_copies
from .gradients import FindOp, Recorder
from .outputs import as_dtype, device_of
from .tensors import draw_seed, is_lazy, only_stands_for_memory, replace_tensors, tensors_in


def is_for_the_dispatcher(value: object) -> bool:
    """Whether it holds what only PyTorch can turn into plain memory, a shape or a number."""
    items = value if isinstance(value, (list, tuple)) else [value]
    return any(map(is_symbolic, items)) or any(
        only_stands_for_memory(type(tensor))
        or tensor.is_meta
        or is_lazy(tensor)
        or private.is_transformed(tensor)
        for tensor in tensors_in(value)
    )


def _autocast(wanted: torch.dtype | None, tensor: torch.Tensor) -> torch.Tensor:
    """By the rule of PyTorch's own ops, which leaves float64 and integers alone."""
    kind = tensor.device.type
    if not tensor.is_floating_point() or tensor.dtype == torch.float64:
        return tensor
    if not (torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)):
        return tensor
    return tensor.to(wanted or torch.get_autocast_dtype(kind))


class Caller:
    def __init__(self, binder: Binder, find_op: FindOp) -> None:
        self._binder = binder
        self.recorder = Recorder(binder, find_op)

    def call(self, values: Values, run: Run, on: torch.device | None = None) -> Any:
        """`run` takes plain tensors, and is not seen by autograd. `on` is for an op without any."""
        if private.is_in_forward_mode():
            self._refuse_tangents(values)
        values = self._complete(list(values), on)
        return self.recorder.record(values, with_copies(self._binder, values, run))

    def _complete(self, values: list[Any], on: torch.device | None) -> Values:
        binder = self._binder
        if binder.info.nondeterministic and torch.are_deterministic_algorithms_enabled():
            if (switch := binder.parsed["deterministic"]) is not None:
                values[switch] = True
            else:
                self._refuse_nondeterminism()
        for place, dtype in binder.parsed["casts"]:
            values[place] = replace_tensors(values[place], partial(_autocast, as_dtype(dtype)))
        if binder.seed is not None and values[binder.seed] is None:
            values[binder.seed] = draw_seed(on or device_of(tuple(values)))
        return tuple(values)

    def _refuse_nondeterminism(self) -> None:
        message = (
            f"{self._binder.title}: is not deterministic, and torch.use_deterministic_algorithms "
            "is on. Turn that off for this call, or pass it warn_only=True"
        )
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise InvalidArgumentError(message)
        warnings.warn(message, stacklevel=2)

    def _refuse_tangents(self, values: Values) -> None:
        for place in self._binder.tensors:
            for tensor in tensors_in(values[place]):
                if private.is_transformed(tensor) or forward_ad.unpack_dual(tensor)[1] is not None:
                    raise self._binder.refusal(
                        place, "has a tangent, and ops have no forward-mode gradients. Use backward"
                    )
