"""The shapes that the benchmark measures, by family."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from cases.attention import Heads, Merge
from cases.base import Case
from cases.moe import Align, Router, Sum
from cases.norms import Activation, AddNorm, Norm
from cases.quantization import AddNormGroupQuantize, AddNormQuantize, GroupQuantize, Quantize
from cases.sampling import PEAKED_SETTINGS, PeakedSample, Renorm, Sample
from results import AWKWARD, FUSED, OTHERS, PEAKED, SAMPLING, SGLANG_HAS, SIZES

TOKENS = (1, 8, 64, 256, 1024, 4096)
FEWER_TOKENS = (1, 64, 1024, 4096)
NORM_WIDTHS = (256, 512, 896, 2560, 5120, 8192)
BATCHES = (1, 8, 32, 64, 256)
HEAD_OPS = (
    "apply_rope_with_cos_sin_cache_inplace",
    "rotary_embedding",
    "fused_inplace_qknorm",
    "store_cache",
)
AWKWARD_SHAPES = [(16384, 4097), (524288, 127), (1048576, 65)]


@dataclass
class Cell:
    family: str
    case: Case

    @property
    def has_peers(self) -> bool:
        return self.family != AWKWARD


def by_tokens(*lines: tuple[type[Case], str, int]) -> list[Case]:
    return [kind(op, rows, width) for kind, op, width in lines for rows in TOKENS]


def other_sizes() -> list[Case]:
    rope, _, qk_norm, _ = HEAD_OPS
    lines: list[Callable[[int], Case]] = [
        *(partial(Norm, "rmsnorm", width=width) for width in NORM_WIDTHS),
        *(partial(AddNorm, "fused_add_rmsnorm", width=width) for width in NORM_WIDTHS),
        *(partial(Activation, "silu_and_mul", width=width) for width in (768, 4864, 18944)),
        *(
            partial(Heads, op, width=width)
            for op in (rope, qk_norm, "qk_norm_rope_store")
            for width in (64, 256)
        ),
        *(partial(Heads, op, width=128, rotates_half=True) for op in (rope, "qk_norm_rope_store")),
    ]
    return [line(rows) for line in lines for rows in FEWER_TOKENS]


def families() -> dict[str, list[Case]]:
    return {
        SGLANG_HAS: [
            *by_tokens(
                (Norm, "rmsnorm", 4096),
                (AddNorm, "fused_add_rmsnorm", 4096),
                (Activation, "silu_and_mul", 14336),
                (Activation, "gelu_and_mul", 14336),
                (Activation, "gelu_tanh_and_mul", 14336),
                *((Heads, op, 128) for op in HEAD_OPS),
                (Quantize, "sgl_per_token_quant_fp8", 4096),
                (GroupQuantize, "per_token_group_quant", 4096),
            ),
            *(GroupQuantize("per_token_group_quant", rows, 14336, gated=True) for rows in TOKENS),
            *by_tokens(
                *((Router, "topk_softmax", experts) for experts in (64, 128, 256)),
                (Router, "topk_sigmoid", 256),
                (Router, "moe_fused_gate", 256),
                (Align, "moe_align_block_size", 128),
                (Sum, "moe_sum_reduce", 2048),
            ),
        ],
        FUSED: by_tokens(
            (Heads, "qk_norm_rope_store", 128),
            (AddNormGroupQuantize, "fused_add_rmsnorm_group_quant", 4096),
        ),
        OTHERS: by_tokens(
            (Norm, "gemma_rmsnorm", 3584),
            (AddNorm, "gemma_fused_add_rmsnorm", 3584),
            (AddNormQuantize, "fused_add_rmsnorm_quant_fp8", 4096),
            (Merge, "merge_state_v2", 128),
        ),
        SIZES: other_sizes(),
        SAMPLING: [
            *(
                Sample("sample", rows, width, torch.float32)
                for width in (32000, 128256, 262144)
                for rows in BATCHES
            ),
            *(Sample("sample", rows, 128256, torch.float32, top_k=0) for rows in BATCHES),
            *(Sample("sample", rows, 128256, torch.float32, temperature=0) for rows in BATCHES),
            *(
                Renorm(op, rows, 128256, torch.float32)
                for op in ("top_k_renorm_probs", "top_p_renorm_probs")
                for rows in BATCHES
            ),
        ],
        PEAKED: [
            PeakedSample("sample", rows, 128256, torch.float32, settings=settings)
            for settings in PEAKED_SETTINGS
            for rows in BATCHES
        ],
        AWKWARD: [
            *(
                kind(op, *shape)
                for kind, op in (
                    (Norm, "rmsnorm"),
                    (AddNorm, "fused_add_rmsnorm"),
                    (Activation, "silu_and_mul"),
                    (Quantize, "sgl_per_token_quant_fp8"),
                )
                for shape in AWKWARD_SHAPES
            ),
            *(
                Heads(op, 16384, width)
                for op in ("rotary_embedding", "qk_norm_rope_store")
                for width in (72, 126)
            ),
            Merge("merge_state_v2", 32768, 127),
        ],
    }


def all_cells() -> list[Cell]:
    return [Cell(family, case) for family, cases in families().items() for case in cases]
