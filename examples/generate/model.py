"""A decoder with PyTorch for matrix products and attention, and common_ops for all the rest."""

from __future__ import annotations

from typing import Any

import torch
from checkpoint import Config, Weights
from torch import Tensor
from torch.nn.functional import embedding, linear, scaled_dot_product_attention

import archload.ops


class Model:
    """Holds the keys and values of `batch` sequences, of up to `context` tokens each."""

    def __init__(self, config: Config, weights: Weights, batch: int, context: int) -> None:
        self.config, self.weights, self.batch = config, weights, batch
        self.ops: Any = archload.ops
        self.device = weights.head.device
        self.places = torch.arange(context, device=self.device)
        self.first_slots = torch.arange(batch, device=self.device)[:, None] * context
        angles = self.places[:, None] * weights.frequencies
        self.table = torch.cat([angles.cos(), angles.sin()], -1) * weights.rotation_scale
        self.caches = weights.head.new_zeros(
            config.layers, 2, batch * context, config.key_heads, config.head_size
        )

    def logits(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """For the last of the tokens [batch, length], which join their sequences."""
        config, weights, ops = self.config, self.weights, self.ops
        slots = (self.first_slots + positions).flatten()
        unseen = self.places > positions[:, None, :, None]
        mask = self.caches.new_zeros(unseen.shape).masked_fill_(unseen, -torch.inf)
        mask = mask.repeat(1, 1, config.heads // config.key_heads, 1)
        # Nothing writes the weights or the table, so kernels may read them early.
        fixed = {"eps": config.eps, "constant_weights": True}

        residual = embedding(tokens.flatten(), weights.embedding)
        x = ops.rmsnorm(residual, weights.layers[0].attention_norm, **fixed)
        next_norms = [layer.attention_norm for layer in weights.layers[1:]] + [weights.final_norm]
        for layer, caches, next_norm in zip(weights.layers, self.caches, next_norms, strict=True):
            heads = linear(x, layer.qkv).unflatten(-1, (-1, config.head_size))
            q, k, v = heads.split([config.heads, config.key_heads, config.key_heads], 1)
            ops.qk_norm_rope_store(
                q,
                k,
                v,
                self.table,
                positions.flatten(),
                q_weight=layer.q_norm,
                k_weight=layer.k_norm,
                k_cache=caches[0],
                v_cache=caches[1],
                indices=slots,
                **fixed,
            )
            x = linear(self.attend(q, caches, mask), layer.output)
            ops.fused_add_rmsnorm(x, residual, layer.mlp_norm, **fixed)
            x = linear(ops.silu_and_mul(linear(x, layer.gate_up)), layer.down)
            ops.fused_add_rmsnorm(x, residual, next_norm, **fixed)
        return linear(x.unflatten(0, (self.batch, -1))[:, -1], weights.head)

    def attend(self, q: Tensor, caches: Tensor, mask: Tensor) -> Tensor:
        """The query heads that share a key head pass as further queries of that one."""
        keys, values = caches.unflatten(1, (self.batch, -1)).transpose(2, 3)
        grouped = q.unflatten(0, (self.batch, -1)).unflatten(2, (self.config.key_heads, -1))
        queries = grouped.permute(0, 2, 3, 1, 4)
        out = scaled_dot_product_attention(queries.flatten(2, 3), keys, values, mask)
        return out.unflatten(2, queries.shape[2:4]).permute(0, 3, 1, 2, 4).reshape(len(q), -1)


class Decoder:
    """Draws each sequence's next token as transformers does. `settings` go to `ops.sample`."""

    def __init__(self, model: Model, seed: int, **settings: float) -> None:
        self.model, self.settings = model, settings
        self.seeds = seed + torch.arange(model.batch, device=model.device)
        self.tokens = torch.zeros(model.batch, 1, dtype=torch.int32, device=model.device)
        self.positions = torch.zeros(model.batch, 1, dtype=torch.int64, device=model.device)
        self.graph: torch.cuda.CUDAGraph | None = None

    def draw(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Returns the logits that it drew from."""
        logits = self.model.logits(tokens, positions)
        self.model.ops.sample(
            logits,
            seeds=self.seeds,
            positions=positions[:, -1],
            out=self.tokens[:, 0],
            top_k_first=True,
            **self.settings,
        )
        return logits

    def read_prompt(self, prompt: list[int]) -> Tensor:
        tokens = torch.tensor([prompt] * self.model.batch, device=self.model.device)
        self.positions.fill_(len(prompt))
        return self.draw(tokens, self.model.places[: len(prompt)].repeat(self.model.batch, 1))

    def capture(self) -> None:
        """Makes `step` one CUDA graph. It runs a step first, so call it before `read_prompt`."""
        self.step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.graph_logits = self.step()
        self.graph = graph

    def step(self) -> Tensor:
        """Replaces `tokens`, which stand at `positions`, with the next ones. Returns logits."""
        if self.graph is None:
            return self.draw(self.tokens, self.positions)
        self.graph.replay()
        return self.graph_logits
