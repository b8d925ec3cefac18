"""The shapes that the benchmark measures, by family."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from cases import (
    Activation,
    AddNorm,
    AddNormQuantize,
    Case,
    Merge,
    Norm,
    Quantize,
    Renorm,
    Rotary,
    Router,
)

TOKENS = (1, 64, 1024, 16384)
VOCABULARY = 128256
NORM_SHAPES = [(rows, 4096) for rows in TOKENS] + [(16384, 8192), (262144, 128), (16384, 3420)]
SILU_SHAPES = [(rows, 4096) for rows in TOKENS] + [(1, 14336), (4096, 14336)]
AWKWARD_SHAPES = [(16384, 4097), (524288, 127), (1048576, 64), (1048576, 65)]
AWKWARD = "narrow and odd widths"


@dataclass
class Cell:
    family: str
    case: Case

    @property
    def has_peers(self) -> bool:
        return self.family != AWKWARD


def families() -> dict[str, list[Case]]:
    return {
        "RMSNorm and SiLU": [
            *(Norm("rmsnorm", *shape) for shape in NORM_SHAPES),
            *(AddNorm("fused_add_rmsnorm", *shape) for shape in NORM_SHAPES),
            *(Activation("silu_and_mul", *shape) for shape in SILU_SHAPES),
        ],
        "Gemma norms": [
            *(Norm("gemma_rmsnorm", rows, 3584) for rows in TOKENS),
            *(AddNorm("gemma_fused_add_rmsnorm", rows, 3584) for rows in TOKENS),
        ],
        "GELU": [
            Activation(op, rows, 14336)
            for op in ("gelu_and_mul", "gelu_tanh_and_mul")
            for rows in TOKENS
        ],
        "rotary embedding": [Rotary("rotary_embedding", rows, 128) for rows in TOKENS],
        "quantisation": [
            *(Quantize("sgl_per_token_quant_fp8", rows, 4096) for rows in TOKENS),
            *(AddNormQuantize("fused_add_rmsnorm_quant_fp8", rows, 4096) for rows in TOKENS),
        ],
        "merge": [Merge("merge_state_v2", rows, 128) for rows in TOKENS],
        "expert routing": [
            Router("topk_softmax", rows, experts) for experts in (8, 128, 256) for rows in TOKENS
        ],
        "top-k and top-p": [
            Renorm(op, rows, VOCABULARY, torch.float32)
            for op in ("top_k_renorm_probs", "top_p_renorm_probs")
            for rows in (1, 16, 64, 256)
        ],
        AWKWARD: [
            *(
                kind(op, *shape)
                for kind, op in (
                    (Norm, "rmsnorm"),
                    (AddNorm, "fused_add_rmsnorm"),
                    (Activation, "silu_and_mul"),
                    (Quantize, "sgl_per_token_quant_fp8"),
                    (AddNormQuantize, "fused_add_rmsnorm_quant_fp8"),
                )
                for shape in AWKWARD_SHAPES
            ),
            *(Rotary("rotary_embedding", 32768, width) for width in (64, 72, 126)),
            *(Merge("merge_state_v2", 32768, width) for width in (64, 127)),
        ],
    }


def all_cells() -> list[Cell]:
    return [Cell(family, case) for family, cases in families().items() for case in cases]
