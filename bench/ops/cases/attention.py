"""What surrounds attention. The width is the head size."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import torch
from sglang_kernels import kernels, sized
from torch import Tensor

from .base import EPS, Case, Tensors, Ways, widen

HEADS = 32
KEY_HEADS = 8
POSITIONS = 8192
ROPE_BASE = 10000.0


@dataclass
class Heads(Case):
    """The norm, the NeoX rotation and the store of slices of one projection, as the op has them."""

    rotates_half: bool = False

    @property
    def label(self) -> str:
        return f"`{self.op}`{' of half a head' * self.rotates_half}"

    @property
    def rotated(self) -> int:
        return self.width // (1 + self.rotates_half)

    @property
    def formula_is_peer(self) -> bool:
        return not self.rotates

    @property
    def norms(self) -> bool:
        return self.op in ("fused_inplace_qknorm", "qk_norm_rope_store")

    @property
    def rotates(self) -> bool:
        return self.op not in ("fused_inplace_qknorm", "store_cache")

    @property
    def stores(self) -> bool:
        return self.op in ("store_cache", "qk_norm_rope_store")

    def inputs(self) -> Tensors:
        positions = torch.randint(POSITIONS, (self.rows,), device=self.device)
        slots = torch.randperm(self.rows, device=self.device) + 1
        qkv = self.random(self.rows, (HEADS + 2 * KEY_HEADS) * self.width)
        caches = self.random(2, self.rows * self.stores + 1, KEY_HEADS * self.width)
        return qkv, caches, positions, slots, positions.int()

    def shared_inputs(self) -> Tensors:
        steps = torch.arange(0, self.rotated, 2, device=self.device) / self.rotated
        angles = torch.arange(POSITIONS, device=self.device)[:, None] * ROPE_BASE**-steps
        table = torch.cat([angles.cos(), angles.sin()], -1)
        return table, table.to(self.dtype), self.random(self.width)

    def moved_bytes(self) -> int:
        if self.op == "store_cache":
            return self.matrix_bytes(4 * KEY_HEADS)
        return self.matrix_bytes(2 * (HEADS + KEY_HEADS) + 3 * KEY_HEADS * self.stores)

    def split(self, qkv: Tensor) -> Tensors:
        return tuple(qkv.view(self.rows, -1, self.width).split([HEADS, KEY_HEADS, KEY_HEADS], 1))

    def formula(self, *tensors: Tensor) -> Tensors:
        qkv, caches, positions, slots, _, table, _, weight = tensors
        heads = qkv.view(self.rows, -1, self.width)[:, : HEADS + KEY_HEADS]
        values = widen(heads)
        if self.norms:
            values = values * torch.rsqrt(values.square().mean(-1, keepdim=True) + EPS) * weight
        if self.rotates:
            x, y = values[..., : self.rotated].chunk(2, -1)
            cos, sin = table[positions].unsqueeze(1).chunk(2, -1)
            values = torch.cat(
                [x * cos - y * sin, y * cos + x * sin, values[..., self.rotated :]], -1
            )
        if self.norms or self.rotates:
            heads.copy_(values)
        if self.stores:
            caches[:, slots] = qkv[:, HEADS * self.width :].view(self.rows, 2, -1).transpose(0, 1)
        return qkv, caches

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        qkv, caches, positions, slots, _, table, narrow_table, weight = tensors
        q, k, v = self.split(qkv)
        promise = {"constant_weights": True}
        if self.op == "rotary_embedding":
            ops.rotary_embedding(positions, q, k, self.width, narrow_table, **promise)
        elif self.op == "fused_inplace_qknorm":
            ops.fused_inplace_qknorm(q, k, weight, weight, EPS, **promise)
        elif self.op == "store_cache":
            ops.store_cache(k, v, *caches, slots)
        elif self.op == "qk_norm_rope_store":
            ops.qk_norm_rope_store(
                q, k, v, table, positions, True, weight, weight, EPS, *caches, slots, **promise
            )
        else:
            ops.apply_rope_with_cos_sin_cache_inplace(q, k, table, positions, True, **promise)
        return qkv, caches

    def sglang(self) -> Ways:
        def call(*tensors: Tensor) -> Tensors:
            qkv, caches, positions, slots, _, table, _, weight = tensors
            q, k, v = self.split(qkv)
            if self.norms:
                sized("qknorm", self.width)(q, k, weight, weight, EPS)
            if self.rotates and self.stores and not self.rotates_half:
                sized("rope", self.width, "run_fused")(q, k, v, *caches, table, positions, slots)
                return qkv, caches
            if self.rotates:
                parts = (heads[..., : self.rotated] for heads in (q, k))
                sized("rope", self.rotated)(*parts, table, positions)
            if self.stores:
                store(qkv, caches, slots)
            return qkv, caches

        def store(qkv: Tensor, caches: Tensor, slots: Tensor) -> None:
            _, k, v = self.split(qkv)
            sized("store", self.width)(k.flatten(1), v.flatten(1), *caches, slots, self.rows + 1, 0)

        def without_table(*tensors: Tensor) -> Tensors:
            qkv, caches, _, slots, positions, _, _, weight = tensors
            sizes, no_yarn = (HEADS, KEY_HEADS, KEY_HEADS, self.width), (1.0, 0.0, 0.0, 1.0)
            kernels(f"qknorm_rope_{self.width}").run(
                qkv, weight, weight, positions, *sizes, EPS, ROPE_BASE, 1, *no_yarn, self.rotated
            )
            store(qkv, caches, slots)
            return qkv, caches

        return {"": call, "no table": without_table} if self.norms and self.rotates else {"": call}

    def flashinfer(self, package: Any) -> Ways:
        def call(*tensors: Tensor) -> Tensors:
            qkv, caches, positions, _, _, table, _, _ = tensors
            q, k, _ = (heads.flatten(1) for heads in self.split(qkv))
            package.apply_rope_with_cos_sin_cache_inplace(positions, q, k, self.width, table)
            return qkv, caches

        return {"": call} if self.rotates and not self.stores else {}


class Merge(Case):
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

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        merged = torch.empty_like(tensors[0]), torch.empty_like(tensors[1])
        ops.merge_state_v2(*merged, *tensors)
        return merged

    def flashinfer(self, package: Any) -> Ways:
        return {"": package.merge_state}

    def flashinfer_formula(self, *tensors: Tensor) -> Tensors:
        """Its log-sum-exp is in base 2."""
        v_a, s_a, v_b, s_b = tensors
        v, s = self.formula(v_a, s_a * math.log(2), v_b, s_b * math.log(2))
        return v, s / math.log(2)
