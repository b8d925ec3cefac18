"""The sizes and weights of a Llama or Qwen3 model, from a Hugging Face checkpoint or at random."""

from __future__ import annotations

import re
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


# What the example knows of a checkpoint. Any other setting is refused, unless it is None.
ANY_VALUE = """
    _from_model_config _name_or_path architectures attention_dropout bos_token_id dtype eos_token_id
    head_dim hidden_size id2label initializer_range intermediate_size is_llama_config label2id
    layer_types max_position_embeddings max_window_layers num_attention_heads num_hidden_layers
    num_key_value_heads output_attentions output_hidden_states pad_token_id pretraining_tp
    return_dict rms_norm_eps rope_parameters tie_word_embeddings transformers.js_config
    transformers_version use_cache vocab_size
"""
# The caller's own arguments replace these.
REPLACED = "do_sample max_length max_new_tokens min_p temperature top_k top_p"
SOME_VALUES: dict[str, tuple[Any, ...]] = {
    "attention_bias": (False,),
    "chunk_size_feed_forward": (0,),
    "hidden_act": ("silu",),
    "is_encoder_decoder": (False,),
    "layer_type": ("full_attention",),
    "mlp_bias": (False,),
    "model_type": ("llama", "qwen3"),
    "num_beams": (1,),
    "repetition_penalty": (1.0,),
    "rope_interleaved": (False,),
    "rope_type": ("default", "linear", "llama3", "yarn"),
    "use_sliding_window": (False,),
}
MODULES = r"Embedding|Linear|ModuleList|SiLUActivation|(Llama|Qwen3)[A-Za-z]+"


def require_understood(model: Any) -> None:
    config = model.config
    settings = [("model_type", config.model_type), *config.to_dict().items()]
    settings += model.generation_config.to_diff_dict().items()
    settings += [("layer_type", kind) for kind in getattr(config, "layer_types", None) or ()]
    rotation = getattr(config, "rope_parameters", None) or {}
    settings += [("rope_type", rotation.get("rope_type"))]
    free = {*ANY_VALUE.split(), *REPLACED.split()}
    for name, value in settings:
        if value is not None and name not in free and value not in SOME_VALUES.get(name, ()):
            raise ValueError(f"This example cannot run a model with {name}={value!r}.")
    for name, module in model.named_modules():
        kind = type(module)
        is_stock = kind.__module__.startswith(("torch.nn.modules.", "transformers.", "archload."))
        if not is_stock or not re.fullmatch(MODULES, kind.__name__):
            what = f"{kind.__module__}.{kind.__name__}"
            raise ValueError(f"This example cannot run a model whose {name!r} is a {what}.")
    for name, _ in model.named_parameters():
        if not name.endswith(".weight"):
            raise ValueError(f"This example cannot run a model with {name}.")


def from_transformers(model: Any) -> tuple[Config, Weights]:
    """Takes a LlamaForCausalLM or a Qwen3ForCausalLM apart, joining the projections."""
    require_understood(model)
    settings, body = model.config, model.model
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
