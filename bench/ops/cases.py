"""Each op's inputs, its formula in PyTorch, and how archload and FlashInfer are called."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Tensors = tuple[Tensor, ...]

EPS = 1e-6
FP8 = torch.float8_e4m3fn
FP8_MAX = 448.0
HEADS = 32
KEY_HEADS = 8
POSITIONS = 8192
TOP_K = 50
TOP_P = 0.8999999761581421  # 0.9 in fp32, so that the reference has the same limit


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
    flashinfer_has_pdl = False

    def inputs(self) -> Tensors:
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

    def archload(self, ops: Any, pdl: bool, *tensors: Tensor) -> Tensors:
        raise NotImplementedError

    def flashinfer(self, package: Any) -> Callable[..., Tensors] | None:
        return None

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


class Norm(Case):
    flashinfer_has_pdl = True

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

    def archload(self, ops: Any, pdl: bool, *tensors: Tensor) -> Tensors:
        out = torch.empty_like(tensors[0])
        getattr(ops, self.op)(out, *tensors, EPS, pdl)
        return (out,)

    def flashinfer(self, package: Any) -> Callable[..., Tensors] | None:
        function = getattr(package.norm, self.op)
        return lambda x, weight: (function(x, weight, EPS, enable_pdl=True),)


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

    def archload(self, ops: Any, pdl: bool, *tensors: Tensor) -> Tensors:
        getattr(ops, self.op)(*tensors, EPS, pdl)
        return tensors[:2]

    def flashinfer(self, package: Any) -> Callable[..., Tensors] | None:
        function = getattr(package.norm, self.op)

        def call(*tensors: Tensor) -> Tensors:
            function(*tensors, EPS, enable_pdl=True)
            return tensors[:2]

        return call


class Activation(Case):
    flashinfer_has_pdl = True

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

    def archload(self, ops: Any, pdl: bool, *tensors: Tensor) -> Tensors:
        out = self.empty(self.rows, self.width)
        getattr(ops, self.op)(out, *tensors, pdl)
        return (out,)

    def flashinfer(self, package: Any) -> Callable[..., Tensors] | None:
        function = getattr(package.activation, self.op)
        return lambda x: (function(x, enable_pdl=True),)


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

    def archload(self, ops: Any, pdl: bool, *tensors: Tensor) -> Tensors:
        outputs = self.outputs()
        ops.sgl_per_token_quant_fp8(*outputs, *tensors, pdl)
        return outputs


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

    def archload(self, ops: Any, pdl: bool, *tensors: Tensor) -> Tensors:
        outputs = self.outputs()
        ops.fused_add_rmsnorm_quant_fp8(*outputs, *tensors, EPS, pdl)
        return *outputs, tensors[1]

    def separately(self, ops: Any, *tensors: Tensor) -> Tensors:
        ops.fused_add_rmsnorm(*tensors, EPS)
        return *Quantize.archload(self, ops, True, tensors[0]), tensors[1]

    def flashinfer(self, package: Any) -> Callable[..., Tensors] | None:
        return None  # its op of this name takes a scale instead of finding one per token


class Rotary(Case):
    """NeoX style; the width is the head size."""

    def inputs(self) -> Tensors:
        positions = torch.randint(POSITIONS, (self.rows,), device=self.device)
        query = self.random(self.rows, HEADS * self.width)
        return positions, query, self.random(self.rows, KEY_HEADS * self.width)

    def shared_inputs(self) -> Tensors:
        angles = self.random(POSITIONS, self.width // 2, dtype=torch.float32) * 3
        cache = torch.cat([angles.cos(), angles.sin()], -1).to(self.dtype)
        return cache, cache.float()  # FlashInfer takes only the second

    def moved_bytes(self) -> int:
        return self.matrix_bytes(2 * (HEADS + KEY_HEADS))

    def formula(self, *tensors: Tensor) -> Tensors:
        positions, query, key, cache, _ = tensors
        cos, sin = cache[positions].unsqueeze(1).chunk(2, -1)
        for heads in (query, key):
            x, y = heads.view(self.rows, -1, self.width).chunk(2, -1)
            heads.copy_(torch.cat([x * cos - y * sin, y * cos + x * sin], -1).view_as(heads))
        return query, key

    def archload(self, ops: Any, pdl: bool, *tensors: Tensor) -> Tensors:
        ops.rotary_embedding(*tensors[:3], self.width, tensors[3], True, pdl)
        return tensors[1:3]

    def flashinfer(self, package: Any) -> Callable[..., Tensors] | None:
        def call(*tensors: Tensor) -> Tensors:
            package.apply_rope_with_cos_sin_cache_inplace(*tensors[:3], self.width, tensors[4])
            return tensors[1:3]

        return call


class Merge(Case):
    """The width is the head size."""

    def side(self) -> Tensors:
        values = self.random(self.rows, HEADS, self.width)
        return values, self.random(self.rows, HEADS, dtype=torch.float32)

    def inputs(self) -> Tensors:
        return *self.side(), *self.side()

    def moved_bytes(self) -> int:
        return self.matrix_bytes(3 * HEADS) + 3 * 4 * self.rows * HEADS

    def formula(self, *tensors: Tensor) -> Tensors:
        v_a, s_a, v_b, s_b = tensors
        share = torch.sigmoid(s_a - s_b).unsqueeze(-1)
        return (v_a * share + v_b * (1 - share)).to(v_a.dtype), torch.logaddexp(s_a, s_b)

    def archload(self, ops: Any, pdl: bool, *tensors: Tensor) -> Tensors:
        merged = torch.empty_like(tensors[0]), torch.empty_like(tensors[1])
        ops.merge_state_v2(*merged, *tensors, pdl)
        return merged

    def flashinfer(self, package: Any) -> Callable[..., Tensors] | None:
        return package.merge_state  # type: ignore[no-any-return]

    def flashinfer_formula(self, *tensors: Tensor) -> Tensors:
        """Its log-sum-exp is in base 2."""
        v_a, s_a, v_b, s_b = tensors
        v, s = self.formula(v_a, s_a * math.log(2), v_b, s_b * math.log(2))
        return v, s / math.log(2)


class Router(Case):
    """The width is the number of experts."""

    @property
    def k(self) -> int:
        return 2 if self.width <= 8 else 8

    def inputs(self) -> Tensors:
        return (self.matrix(),)

    def moved_bytes(self) -> int:
        return self.matrix_bytes(1) + 8 * self.rows * self.k

    def formula(self, *tensors: Tensor) -> Tensors:
        weights, ids = widen(tensors[0]).softmax(-1).topk(self.k)
        return weights / weights.sum(-1, keepdim=True), ids.int()

    def archload(self, ops: Any, pdl: bool, *tensors: Tensor) -> Tensors:
        weights = self.empty(self.rows, self.k, dtype=torch.float32)
        ids = self.empty(self.rows, self.k, dtype=torch.int32)
        ops.topk_softmax(weights, ids, *tensors, True, 0.0, None, pdl)
        return weights, ids

    def comparable(self, inputs: Tensors, results: Tensors) -> Tensors:
        weights, ids = results
        return weights, inputs[0].gather(-1, ids.long())  # PyTorch breaks ties in any order


class Renorm(Case):
    """The width is the vocabulary."""

    @property
    def by_count(self) -> bool:
        return self.op == "top_k_renorm_probs"

    def inputs(self) -> Tensors:
        logits = 2 * self.random(self.rows, self.width, dtype=torch.float32)
        return (logits.softmax(-1).to(self.dtype),)

    def moved_bytes(self) -> int:
        return self.matrix_bytes(1, 4)

    def formula(self, *tensors: Tensor) -> Tensors:
        probs = widen(tensors[0])
        if self.by_count:
            least = probs.topk(TOP_K, sorted=False).values.amin(-1, keepdim=True)
        else:
            ordered = probs.sort(descending=True).values
            before = ordered.cumsum(-1) - ordered
            least = torch.where(before < TOP_P, ordered, 1).amin(-1, keepdim=True)
        kept = torch.where(probs >= least, probs, 0)
        return (kept / kept.sum(-1, keepdim=True),)

    def archload(self, ops: Any, pdl: bool, *tensors: Tensor) -> Tensors:
        out = self.empty(self.rows, self.width, dtype=torch.float32)
        getattr(ops, self.op)(out, *tensors, None, TOP_K if self.by_count else TOP_P, pdl)
        return (out,)

    def flashinfer(self, package: Any) -> Callable[..., Tensors] | None:
        function = getattr(package.sampling, self.op)
        return lambda probs: (function(probs, TOP_K if self.by_count else TOP_P),)
