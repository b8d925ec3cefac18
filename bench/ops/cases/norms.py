"""The norms and the gated activations."""

from __future__ import annotations

from typing import Any

import sglang_kernels
import torch
from sglang_kernels import kernels
from torch import Tensor
from torch.nn import functional

from .base import EPS, Case, Function, Tensors, Ways, widen


class Norm(Case):
    def inputs(self) -> Tensors:
        return (self.matrix(),)

    def shared_inputs(self) -> Tensors:
        return (self.random(self.width),)

    def moved_bytes(self) -> int:
        return self.matrix_bytes(2)

    def normalized(self, x: Tensor, weight: Tensor) -> Tensor:
        scale = widen(weight) + 1 if self.op.startswith("gemma") else widen(weight)
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPS) * scale

    def builtin(self, x: Tensor, weight: Tensor) -> Tensor:
        scale = weight + 1 if self.op.startswith("gemma") else weight
        return functional.rms_norm(x, (self.width,), scale, EPS)

    def formula(self, *tensors: Tensor) -> Tensors:
        x, weight = tensors
        return (self.normalized(widen(x), weight).to(x.dtype),)

    def eager(self, *tensors: Tensor) -> Tensors:
        return (self.builtin(*tensors),)

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        out = torch.empty_like(tensors[0])
        getattr(ops, self.op)(out, *tensors, EPS, None, True)
        return (out,)

    def sglang(self) -> Ways:
        def call(x: Tensor, weight: Tensor) -> Tensors:
            out = torch.empty_like(x)
            sglang_kernels.norm("PLAIN", *x.shape)(x, weight, out, None, None, EPS)
            return (out,)

        return {"": call} if self.op == "rmsnorm" else {}

    def flashinfer(self, package: Any) -> Ways:
        function = getattr(package.norm, self.op)

        def in_cpp(x: Tensor, weight: Tensor) -> Tensors:
            out = torch.empty_like(x)
            getattr(package.norm.get_norm_module(), self.op)(out, x, weight, EPS, True)
            return (out,)

        return {"": lambda x, weight: (function(x, weight, EPS, enable_pdl=True),), "C++": in_cpp}


class AddNorm(Norm):
    def inputs(self) -> Tensors:
        return self.matrix(), self.matrix()

    def moved_bytes(self) -> int:
        return self.matrix_bytes(4)

    def formula(self, *tensors: Tensor) -> Tensors:
        x, residual, weight = tensors
        total = widen(x) + widen(residual)
        return x.copy_(self.normalized(total, weight)), residual.copy_(total)

    def eager(self, *tensors: Tensor) -> Tensors:
        x, residual, weight = tensors
        return self.builtin(residual.add_(x), weight), residual

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        getattr(ops, self.op)(*tensors, EPS, None, True)
        return tensors[:2]

    def sglang(self) -> Ways:
        def call(x: Tensor, residual: Tensor, weight: Tensor) -> Tensors:
            sglang_kernels.norm("FUSED_ADD", *x.shape)(x, weight, None, residual, None, EPS)
            return x, residual

        return {"": call} if self.op == "fused_add_rmsnorm" else {}

    def flashinfer(self, package: Any) -> Ways:
        def way(module: Any) -> Function:
            def call(*tensors: Tensor) -> Tensors:
                getattr(module, self.op)(*tensors, EPS, True)
                return tensors[:2]

            return call

        return {"": way(package.norm), "C++": way(package.norm.get_norm_module())}


class Activation(Case):
    def inputs(self) -> Tensors:
        return (self.random(self.rows, 2 * self.width),)

    def moved_bytes(self) -> int:
        return self.matrix_bytes(3)

    def gated(self, x: Tensor) -> Tensor:
        gate, up = x[:, : self.width], x[:, self.width :]
        if self.op == "silu_and_mul":
            return functional.silu(gate) * up
        return functional.gelu(gate, approximate="tanh" if "tanh" in self.op else "none") * up

    def formula(self, *tensors: Tensor) -> Tensors:
        return (self.gated(tensors[0]),)

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        out = self.empty(self.rows, self.width)
        getattr(ops, self.op)(out, *tensors)
        return (out,)

    def sglang(self) -> Ways:
        def call(x: Tensor) -> Tensors:
            out = self.empty(self.rows, self.width)
            kernels("activation").run(x, out, self.op.removesuffix("_and_mul"))
            return (out,)

        return {"": call}

    def flashinfer(self, package: Any) -> Ways:
        function = getattr(package.activation, self.op)
        return {"": lambda x: (function(x, enable_pdl=True),)}
