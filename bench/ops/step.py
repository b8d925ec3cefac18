"""Times a whole decode step of examples/generate, as one CUDA graph with random weights.

The step runs with common_ops, with SGLang's kernels and each of FlashInfer's samplers, and with
only its matrix products and attention. The differences are the time spent outside those.
"""

from __future__ import annotations

import importlib
import statistics
import sys
from pathlib import Path
from typing import Any

import sglang_kernels
import torch
from cases.base import Function
from cases.sampling import TOP_K, TOP_P, flashinfer_samplers
from report import as_ratio, table
from sglang_kernels import kernels, sized
from torch import Tensor

import archload.ops

sys.path.append(str(Path(__file__).parents[2] / "examples/generate"))
from checkpoint import Config, random_weights
from model import Decoder, Model

SIZES = {
    "Qwen3-0.6B": Config(151936, 1024, 3072, 28, 16, 8, 128, has_head_norms=True),
    "Llama-8B": Config(128256, 4096, 14336, 32, 32, 8, 128),
}
BATCHES = (1, 32, 256)
CONTEXT = 256
ROUNDS = 41


class NoOps:
    def rmsnorm(self, x: Tensor, *_: Any, **__: Any) -> Tensor:
        return x

    def fused_add_rmsnorm(self, *_: Any, **__: Any) -> None: ...

    def qk_norm_rope_store(self, *_: Any, **__: Any) -> None: ...

    def silu_and_mul(self, x: Tensor) -> Tensor:
        return x[:, : x.shape[1] // 2]

    def sample(self, *_: Any, **__: Any) -> None: ...


class PeerOps:
    def __init__(self, sampler: Function) -> None:
        self.sampler = sampler

    def rmsnorm(self, x: Tensor, weight: Tensor, eps: float, **_: Any) -> Tensor:
        out = torch.empty_like(x)
        sglang_kernels.norm("PLAIN", *x.shape)(x, weight, out, None, None, eps)
        return out

    def fused_add_rmsnorm(
        self, x: Tensor, residual: Tensor, weight: Tensor, eps: float, **_: Any
    ) -> None:
        sglang_kernels.norm("FUSED_ADD", *x.shape)(x, weight, None, residual, None, eps)

    def qk_norm_rope_store(
        self, q: Tensor, k: Tensor, v: Tensor, table: Tensor, positions: Tensor, **named: Any
    ) -> None:
        if named["q_weight"] is not None:
            sized("qknorm", 128)(q, k, named["q_weight"], named["k_weight"], named["eps"])
        caches = named["k_cache"].flatten(1), named["v_cache"].flatten(1)
        sized("rope", 128, "run_fused")(q, k, v, *caches, table, positions, named["indices"])

    def silu_and_mul(self, x: Tensor) -> Tensor:
        out = x.new_empty(x.shape[0], x.shape[1] // 2)
        kernels("activation").run(x, out, "silu")
        return out

    def sample(self, logits: Tensor, *_: Any, **__: Any) -> None:
        self.sampler(logits)


class WithoutSampling:
    def __init__(self, ops: Any) -> None:
        self.ops = ops

    def __getattr__(self, name: str) -> Any:
        return getattr(NoOps() if name == "sample" else self.ops, name)


def median_times(decoders: dict[str, Any]) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in decoders}
    for _ in range(ROUNDS):
        for name, decoder in decoders.items():
            events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
            for event in events:
                decoder.step()
                event.record()
            events[1].synchronize()
            samples[name].append(1000 * events[0].elapsed_time(events[1]))
    return {name: statistics.median(times) for name, times in samples.items()}


def measure(model: Any, samplers: dict[str, Function]) -> list[str]:
    contestants: dict[str, Any] = {"bare": NoOps(), "ours": archload.ops}
    contestants |= {name: PeerOps(sampler) for name, sampler in samplers.items()}
    contestants["ours, no draw"] = WithoutSampling(archload.ops)
    contestants["theirs, no draw"] = WithoutSampling(PeerOps(lambda *_: ()))
    decoders = {}
    for name, ops in contestants.items():
        model.ops = ops
        decoder = decoders[name] = Decoder(model, seed=0, top_k=TOP_K, top_p=TOP_P)
        decoder.positions.fill_(CONTEXT - 1)
        decoder.capture()
    times = median_times(decoders)
    added = {name: time - times["bare"] for name, time in times.items()}
    theirs = min(added[name] for name in samplers)
    row = [f"{time:.0f}" for time in (times["bare"], theirs, added["ours"])]
    shares = added["ours"] / theirs, added["ours, no draw"] / added["theirs, no draw"]
    return [
        *row,
        *(f"{share:.2f}" for share in shares),
        as_ratio((times["bare"] + theirs) / times["ours"]),
    ]


def usable_samplers() -> dict[str, Function]:
    usable = {}
    for name, sampler in flashinfer_samplers(importlib.import_module("flashinfer")).items():
        try:
            sampler(torch.randn(1, 128256, dtype=torch.bfloat16, device="cuda"))
            usable[name] = sampler
        except Exception as error:  # the others may still run
            print(f"Without FlashInfer's sampler {name!r}: {error}", file=sys.stderr)
    return usable


def main() -> None:
    sglang_kernels.build_all()
    samplers = usable_samplers()
    rows = []
    for name, config in SIZES.items():
        weights = random_weights(config, torch.bfloat16, "cuda")
        for batch in BATCHES:
            model = Model(config, weights, batch, CONTEXT)
            model.caches.normal_()
            rows.append([name, str(batch), *measure(model, samplers)])
    header = ["size", "batch", "matrix products and attention", "the peers add", "common_ops adds"]
    print(
        table(
            [*header, "ours over theirs", "the same without sampling", "whole step's speed-up"],
            rows,
        )
    )


if __name__ == "__main__":
    main()
