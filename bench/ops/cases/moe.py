"""Mixtures of experts. Each token takes 8."""

from __future__ import annotations

import math
from typing import Any

import torch
from sglang_kernels import kernels
from torch import Tensor

from .base import Case, Tensors, Ways, widen

K = 8
FACTOR = 2.5
GROUPS = 8
KEPT_GROUPS = 4
BLOCK = 16


class Router(Case):
    """The width is the number of experts. Sigmoid routers get fp32 logits and a bias."""

    @property
    def formula_is_peer(self) -> bool:
        return False

    @property
    def sigmoid(self) -> bool:
        return self.op != "topk_softmax"

    def inputs(self) -> Tensors:
        return (self.matrix().float() if self.sigmoid else self.matrix(),)

    def shared_inputs(self) -> Tensors:
        return (0.1 * self.random(self.width, dtype=torch.float32),)

    def moved_bytes(self) -> int:
        return self.matrix_bytes(1 + self.sigmoid) + 8 * self.rows * K

    def formula(self, *tensors: Tensor) -> Tensors:
        logits, bias = tensors
        weights = logits.sigmoid() if self.sigmoid else widen(logits).softmax(-1)
        keys = weights + bias if self.sigmoid else weights
        if self.op == "moe_fused_gate":
            groups = keys.view(self.rows, GROUPS, -1)
            dropped = (
                groups.topk(2).values.sum(-1).topk(GROUPS - KEPT_GROUPS, largest=False).indices
            )
            keys = groups.scatter(
                1, dropped[..., None].expand(-1, -1, groups.shape[-1]), -math.inf
            ).flatten(1)
        ids = keys.topk(K).indices
        weights = weights.gather(-1, ids)
        return weights / weights.sum(-1, keepdim=True), ids.int()

    def outputs(self) -> Tensors:
        return self.empty(self.rows, K, dtype=torch.float32), self.empty(
            self.rows, K, dtype=torch.int32
        )

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        outputs = self.outputs()
        if self.op == "topk_softmax":
            ops.topk_softmax(*outputs, tensors[0], True)
        elif self.op == "topk_sigmoid":
            ops.topk_sigmoid(*outputs, tensors[0], True, tensors[1], constant_weights=True)
        else:
            ops.moe_fused_gate(
                *outputs,
                *tensors,
                K,
                num_expert_group=GROUPS,
                topk_group=KEPT_GROUPS,
                constant_weights=True,
            )
        return outputs

    def sglang(self) -> Ways:
        name = {"topk_sigmoid": "sigmoid", "moe_fused_gate": "grouped"}.get(
            self.op, f"softmax_{self.width}"
        )
        settings = None, None, 0, 1.0, 0.0, True, False, 1.0, None, None, None, 0, None

        def call(logits: Tensor, bias: Tensor) -> Tensors:
            outputs = self.outputs()
            getattr(kernels("router"), name)(
                logits, bias if self.sigmoid else None, *outputs, *settings
            )
            return outputs

        return {"": call}

    def comparable(self, inputs: Tensors, results: Tensors) -> Tensors:
        """Ties and near ties may go either way, which barely changes the mean."""
        weights, ids = results
        return weights.mean(0), inputs[0].gather(-1, ids.long()).double().mean(0)


class Align(Case):
    """The width is the number of experts."""

    tolerance = 0

    @property
    def formula_is_peer(self) -> bool:
        return False

    @property
    def slots(self) -> int:
        count = self.rows * K
        return -(-min(count * BLOCK, count + (self.width + 1) * (BLOCK - 1)) // BLOCK) * BLOCK

    def inputs(self) -> Tensors:
        return (self.matrix().topk(K).indices.int(),)

    def moved_bytes(self) -> int:
        return 4 * (self.rows * K + self.slots)

    def outputs(self) -> Tensors:
        sizes = self.slots, self.slots // BLOCK, 1, self.width + 2
        return tuple(self.empty(size, dtype=torch.int32) for size in sizes)

    def formula(self, *tensors: Tensor) -> Tensors:
        ids = tensors[0].flatten()
        blocks = -(-ids.bincount() // BLOCK)
        starts = BLOCK * (blocks.cumsum(0) - blocks) - (ids.bincount().cumsum(0) - ids.bincount())
        experts, entries = ids.long().sort()
        slots = ids.new_full((self.slots,), len(ids))
        slots[starts[experts] + torch.arange(len(ids), device=self.device)] = entries.int()
        return slots, torch.repeat_interleave(blocks), BLOCK * blocks.sum().view(1)

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        outputs = self.outputs()
        ops.moe_align_block_size(*tensors, self.width + 1, BLOCK, *outputs, True)
        return outputs

    def sglang(self) -> Ways:
        threads = -(-max(self.rows * K, self.width + 1, -(-self.slots // 32)) // 32) * 32

        def call(ids: Tensor) -> Tensors:
            outputs = self.outputs()
            if ids.numel() <= 1024:
                kernels("align").small(
                    ids, self.width + 1, BLOCK, *outputs[:3], True, False, min(threads, 1024)
                )
            else:
                kernels("align").run(ids, self.width + 1, BLOCK, *outputs, True)
            return outputs

        return {"": call}

    def comparable(self, inputs: Tensors, results: Tensors) -> Tensors:
        """SGLang leaves an expert's entries in any order."""
        total = int(results[2])
        experts = results[1][: total // BLOCK].long().repeat_interleave(BLOCK)
        return ((experts * self.slots + results[0][:total]).sort().values,)


class Sum(Case):
    def inputs(self) -> Tensors:
        return (self.random(self.rows, K, self.width),)

    def moved_bytes(self) -> int:
        return self.matrix_bytes(K + 1)

    def formula(self, *tensors: Tensor) -> Tensors:
        return ((widen(tensors[0]).sum(1) * FACTOR).to(tensors[0].dtype),)

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        out = self.empty(self.rows, self.width)
        ops.moe_sum_reduce(out, *tensors, FACTOR)
        return (out,)

    def sglang(self) -> Ways:
        def call(x: Tensor) -> Tensors:
            out = self.empty(self.rows, self.width)
            kernels("sum").run(x, out, FACTOR)
            return (out,)

        return {"": call}
