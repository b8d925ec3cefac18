"""What every case of the benchmark provides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]
Function = Callable[..., Tensors]
# A peer may have several ways to do the same work, and the fastest one counts.
Ways = dict[str, Function]

EPS = 1e-6
FP8 = torch.float8_e4m3fn
FP8_MAX = 448.0


def widen(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


@dataclass
class Case:
    """One op at one shape. Every way of calling it takes `inputs()` and returns its results."""

    op: str
    rows: int
    width: int
    dtype: torch.dtype = torch.bfloat16
    device: str = "cuda"

    # The largest error that passes for a right result, relative to the largest value.
    tolerance = 0.02

    @property
    def label(self) -> str:
        return f"`{self.op}`"

    @property
    def formula_is_peer(self) -> bool:
        """Not where it sorts, gathers or cannot be captured: it is then several times too slow."""
        return True

    def inputs(self) -> Tensors:
        """In a model, the kernel before has just written the first."""
        raise NotImplementedError

    def shared_inputs(self) -> Tensors:
        """Weights and tables, which follow `inputs()` and do not rotate."""
        return ()

    def moved_bytes(self) -> int:
        raise NotImplementedError

    def formula(self, *tensors: Tensor) -> Tensors:
        """For torch.compile and, on float64 inputs, the reference."""
        raise NotImplementedError

    def eager(self, *tensors: Tensor) -> Tensors:
        return self.formula(*tensors)

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        raise NotImplementedError

    def sglang(self) -> Ways:
        return {}

    def flashinfer(self, package: Any) -> Ways:
        return {}

    def flashinfer_formula(self, *tensors: Tensor) -> Tensors:
        return self.formula(*tensors)

    def comparable(self, inputs: Tensors, results: Tensors) -> Tensors:
        """The results in a form on which all right answers agree."""
        return results

    def random(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        return torch.randn(shape, dtype=dtype or self.dtype, device=self.device)

    def empty(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        return torch.empty(shape, dtype=dtype or self.dtype, device=self.device)

    def matrix(self) -> Tensor:
        return self.random(self.rows, self.width)

    def matrix_bytes(self, passes: int, extra_per_element: int = 0) -> int:
        return self.rows * self.width * (passes * int(self.dtype.itemsize) + extra_per_element)
