"""The sizes and weights of a Llama or Qwen3 model, from a Hugging Face checkpoint or at random."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass
class Config:
    vocabulary: int
    hidden: int
    intermediate: int
    layers: int
    heads: int
    key_heads: int
    head_size: int
    has_head_norms: bool = False
    eps: float = 1e-6


@dataclass
class Layer:
    attention_norm: Tensor
    qkv: Tensor
    q_norm: Tensor | None
    k_norm: Tensor | None
    output: Tensor
    mlp_norm: Tensor
    gate_up: Tensor
    down: Tensor


@dataclass
class Weights:
    embedding: Tensor
    layers: list[Layer]
    final_norm: Tensor
    head: Tensor
    frequencies: Tensor  # of the rotation, in fp32
    rotation_scale: float = 1.0


def from_transformers(model: Any) -> tuple[Config, Weights]:
    """Takes a LlamaForCausalLM or a Qwen3ForCausalLM apart, joining the projections."""
    settings, body = model.config, model.model
    if settings.model_type not in ("llama", "qwen3"):
        raise ValueError(f"This is a {settings.model_type} model, not a llama or a qwen3.")
    odd = [name for name, _ in model.named_parameters() if not name.endswith(".weight")]
    odd += [f"the activation {settings.hidden_act}"] * (settings.hidden_act != "silu")
    odd += ["a sliding window"] * bool(getattr(settings, "use_sliding_window", False))
    odd += ["a rotation that changes with the length"] * (
        body.rotary_emb.rope_type in ("dynamic", "longrope")
    )
    odd += ["quantised weights"] * hasattr(settings, "quantization_config")
    if odd:
        raise ValueError(f"This example cannot run a model with {odd[0]}.")

    has_head_norms = settings.model_type == "qwen3"
    layers = []
    for block in body.layers:
        attention, mlp = block.self_attn, block.mlp
        projections = attention.q_proj, attention.k_proj, attention.v_proj
        layers.append(
            Layer(
                block.input_layernorm.weight,
                torch.cat([projection.weight for projection in projections]),
                attention.q_norm.weight if has_head_norms else None,
                attention.k_norm.weight if has_head_norms else None,
                attention.o_proj.weight,
                block.post_attention_layernorm.weight,
                torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight]),
                mlp.down_proj.weight,
            )
        )
    config = Config(
        settings.vocab_size,
        settings.hidden_size,
        settings.intermediate_size,
        len(layers),
        settings.num_attention_heads,
        settings.num_key_value_heads,
        body.layers[0].self_attn.head_dim,
        has_head_norms,
        settings.rms_norm_eps,
    )
    rotation = body.rotary_emb.inv_freq.float(), body.rotary_emb.attention_scaling
    return config, Weights(
        body.embed_tokens.weight, layers, body.norm.weight, model.lm_head.weight, *rotation
    )


def random_weights(config: Config, dtype: torch.dtype, device: str) -> Weights:
    def matrix(rows: int, columns: int) -> Tensor:
        return torch.empty(rows, columns, dtype=dtype, device=device).normal_(std=columns**-0.5)

    def ones(size: int) -> Tensor:
        return torch.ones(size, dtype=dtype, device=device)

    hidden, size = config.hidden, config.head_size
    layers = [
        Layer(
            ones(hidden),
            matrix((config.heads + 2 * config.key_heads) * size, hidden),
            ones(size) if config.has_head_norms else None,
            ones(size) if config.has_head_norms else None,
            matrix(hidden, config.heads * size),
            ones(hidden),
            matrix(2 * config.intermediate, hidden),
            matrix(hidden, config.intermediate),
        )
        for _ in range(config.layers)
    ]
    frequencies = 1e6 ** -(torch.arange(0, size, 2, device=device) / size)
    embedding, head = (matrix(config.vocabulary, hidden) for _ in range(2))
    return Weights(embedding, layers, ones(hidden), head, frequencies)
