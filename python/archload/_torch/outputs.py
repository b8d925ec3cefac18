"""Makes an op's outputs from their declarations, for arguments that may be fake."""

from __future__ import annotations

from typing import Any

import torch

from .. import _core
from .._binding import Binder, Values
from .._sizes import Symbols, evaluate, order_in_memory, shape_of
from .tensors import tensors_in

_SYMBOLS = Symbols(torch.sym_min, torch.sym_max, lambda: torch.library.get_ctx().new_dynamic_size())
_DTYPES = {
    spelling: getattr(torch, name)
    for short_name, name in _core.dtype_names.items()
    for spelling in (short_name, name)
}


def as_dtype(dtype: Any) -> Any:
    return _DTYPES.get(dtype, dtype) if isinstance(dtype, str) else dtype


def device_of(values: Values) -> Any:
    for value in values:
        for tensor in tensors_in(value):
            return tensor.device
    return None


class Output:
    def __init__(self, binder: Binder, index: int) -> None:
        declared = binder.parsed["outputs"][index]
        self.place: int = declared["position"]
        self.is_deferred = ["?"] in declared["shape"]
        self.is_row_major = declared["strided_as"] is None
        self.holds_integers = str(declared["dtype"]).startswith(("int", "uint", "bool"))
        self._declared = declared

    def is_wanted(self, values: Values) -> bool:
        place = self._declared["condition"]
        return place is None or (values[place] is not None and values[place] is not False)

    def order(self, values: Values) -> list[int]:
        """Its axes in memory, from the outermost, unless it is row-major."""
        model = evaluate(self._declared["strided_as"], values, _SYMBOLS)
        return order_in_memory(model.shape, model.stride())

    def make(self, values: Values, device: torch.device) -> torch.Tensor | None:
        if not self.is_wanted(values):
            return None
        shape = shape_of(self._declared["shape"], values, _SYMBOLS)
        dtype = as_dtype(evaluate(self._declared["dtype"], values, _SYMBOLS))
        if self.is_row_major:
            return torch.empty(shape, dtype=dtype, device=device)
        return torch.empty_permuted(shape, self.order(values), dtype=dtype, device=device)


def outputs_of(binder: Binder) -> list[Output]:
    return [Output(binder, index) for index in range(len(binder.outputs))]
