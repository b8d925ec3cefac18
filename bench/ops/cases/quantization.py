"""Quantisation by tokens and by groups."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from sglang_kernels import kernels
from torch import Tensor
from torch.nn import functional

from .base import EPS, FP8, FP8_MAX, Case, Tensors, Ways, widen
from .norms import AddNorm

GROUP = 128


def quantized(values: Tensor) -> Tensors:
    scale = values.abs().amax(-1, keepdim=True) / FP8_MAX
    codes = (values * scale.reciprocal()).clamp(-FP8_MAX, FP8_MAX)
    return codes if values.dtype == torch.float64 else codes.to(FP8), scale


class Quantize(Case):
    tolerance = 0.05  # half the step between the largest codes is 16 in 448

    def inputs(self) -> Tensors:
        return (self.matrix(),)

    def moved_bytes(self) -> int:
        return self.matrix_bytes(1, 1)

    def formula(self, *tensors: Tensor) -> Tensors:
        return quantized(widen(tensors[0]))

    def outputs(self) -> Tensors:
        codes = self.empty(self.rows, self.width, dtype=FP8)
        return codes, self.empty(self.rows, 1, dtype=torch.float32)

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        outputs = self.outputs()
        ops.sgl_per_token_quant_fp8(*outputs, *tensors)
        return outputs

    def sglang(self) -> Ways:
        def call(x: Tensor) -> Tensors:
            outputs = self.outputs()
            kernels("token_quant").run(x, *outputs)
            return outputs

        return {"": call}


class AddNormQuantize(AddNorm, Quantize):
    def moved_bytes(self) -> int:
        return self.matrix_bytes(3, 1)

    def formula(self, *tensors: Tensor) -> Tensors:
        x, residual, weight = tensors
        total = widen(x) + widen(residual)
        return *quantized(self.normalized(total, weight)), residual.copy_(total)

    def eager(self, *tensors: Tensor) -> Tensors:
        normalized, residual = super().eager(*tensors)
        return *quantized(widen(normalized)), residual

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        outputs = self.outputs()
        ops.fused_add_rmsnorm_quant_fp8(*outputs, *tensors, EPS, None, True)
        return *outputs, tensors[1]

    def sglang(self) -> Ways:
        return {}

    def flashinfer(self, package: Any) -> Ways:
        return {}  # its op of this name takes a scale instead of finding one per token


@dataclass
class GroupQuantize(Quantize):
    gated: bool = False
    tolerance = 0.08  # a rounding on the way may move a code by one step

    @property
    def label(self) -> str:
        return f"`{self.op}`{' with SiLU' * self.gated}"

    def inputs(self) -> Tensors:
        return (self.random(self.rows, self.width * (1 + self.gated)),)

    def moved_bytes(self) -> int:
        return self.matrix_bytes(1 + self.gated, 1)

    def in_groups(self, x: Tensor) -> Tensors:
        codes, scales = quantized(widen(x).view(self.rows, -1, GROUP))
        return codes.flatten(1), scales.flatten(1)

    def formula(self, *tensors: Tensor) -> Tensors:
        x = tensors[0]
        return self.in_groups(
            functional.silu(x[:, : self.width]) * x[:, self.width :] if self.gated else x
        )

    def outputs(self) -> Tensors:
        codes = self.empty(self.rows, self.width, dtype=FP8)
        return codes, self.empty(self.rows, self.width // GROUP, dtype=torch.float32)

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        outputs = self.outputs()
        ops.per_token_group_quant(*outputs, *tensors, GROUP, False, self.gated)
        return outputs

    def sglang(self) -> Ways:
        def call(x: Tensor) -> Tensors:
            outputs = self.outputs()
            getattr(kernels("group_quant"), "gated" if self.gated else "plain")(x, *outputs)
            return outputs

        return {"": call}

    def flashinfer(self, package: Any) -> Ways:
        quantization = importlib.import_module("flashinfer.quantization.fp8_quantization")
        function = partial(quantization.per_token_group_quant_8bit, group_size=GROUP)
        ways: Ways = {"": function, "C++": partial(function, backend="cuda")}
        return {} if self.gated else ways


class AddNormGroupQuantize(AddNorm, GroupQuantize):
    def moved_bytes(self) -> int:
        return self.matrix_bytes(3, 1)

    def formula(self, *tensors: Tensor) -> Tensors:
        x, residual, weight = tensors
        total = widen(x) + widen(residual)
        return *self.in_groups(self.normalized(total, weight)), residual.copy_(total)

    def eager(self, *tensors: Tensor) -> Tensors:
        return self.formula(*tensors)

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        outputs = self.outputs()
        ops.fused_add_rmsnorm_group_quant(*outputs, *tensors, EPS, GROUP, None, True)
        return *outputs, tensors[1]

    def sglang(self) -> Ways:
        norm = AddNorm("fused_add_rmsnorm", self.rows, self.width).sglang()[""]
        quantize = GroupQuantize.sglang(self)[""]
        return {"": lambda *tensors: (*quantize(norm(*tensors)[0]), tensors[1])}

    def flashinfer(self, package: Any) -> Ways:
        def call(*tensors: Tensor) -> Tensors:
            codes, normed = (
                self.empty(self.rows, self.width, dtype=FP8),
                torch.empty_like(tensors[0]),
            )
            scales = self.empty(self.width // GROUP, -(-self.rows // 4) * 4, dtype=torch.float32)
            package.norm.fused_add_rmsnorm_fp8_block_quant(codes, scales, normed, *tensors, EPS)
            return codes, scales.T[: self.rows], tensors[1]

        return {"": call}
