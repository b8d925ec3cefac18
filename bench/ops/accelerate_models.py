"""Times transformers' `generate` at batch 1, in bf16, with random weights and greedy draws.

The ways take turns: stock, with Liger's kernels, accelerated, and compiled with a static cache.
"""

from __future__ import annotations

import argparse
import copy
import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from report import as_ratio, table

import archload.transformers

FIELDS = "vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads"
SIZES = {
    "Qwen3-0.6B": ("Qwen3", (151936, 1024, 3072, 28, 16)),
    "Qwen3-8B": ("Qwen3", (151936, 4096, 12288, 36, 32)),
    "Llama-8B": ("Llama", (128256, 4096, 14336, 32, 32)),
}
PROMPT = 32
TOKENS = 64
ROUNDS = 3
COMPILED = "torch.compile"

Generate = Callable[[], Any]


def random_model(size: str) -> Any:
    family, numbers = SIZES[size]
    config = getattr(transformers, f"{family}Config")(
        **dict(zip(FIELDS.split(), numbers, strict=True)),
        num_key_value_heads=8,
        head_dim=128,
        eos_token_id=None,
    )
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    return model.eval()


def sharing_weights(model: Any) -> Any:
    return copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})


def generator(model: Any, **settings: Any) -> Generate:
    prompt = torch.arange(1, PROMPT + 1, device="cuda")[None]
    return lambda: model.generate(prompt, max_new_tokens=TOKENS, do_sample=False, **settings).cpu()


def with_liger(size: str, stock: Any) -> Generate:
    """Liger patches the family's module, so each call does that and undoes it."""
    model = sharing_weights(stock)
    names = vars(importlib.import_module(type(model).__module__))
    own = dict(names)
    patches = importlib.import_module("liger_kernel.transformers")
    patch = getattr(patches, f"apply_liger_kernel_to_{SIZES[size][0].lower()}")
    patch(model=model, fused_linear_cross_entropy=False)
    patched, generate = dict(names), generator(model)
    names.update(own)

    def call() -> None:
        names.update(patched)
        generate()
        names.update(own)

    return call


def seconds(generate: Generate) -> float:
    start = time.perf_counter()
    generate()
    return time.perf_counter() - start


class Race:
    """Making one runs each way once, which compiles what it needs."""

    def __init__(self, size: str) -> None:
        self.size = size
        stock = random_model(size)
        ours = sharing_weights(stock)
        archload.transformers.accelerate(ours)
        self.ways = {"stock": generator(stock), "accelerated": generator(ours)}
        self.ways["Liger"] = with_liger(size, stock)
        self.ways[COMPILED] = generator(sharing_weights(stock), cache_implementation="static")
        self.first_seconds = {name: seconds(way) for name, way in self.ways.items()}

    def row(self) -> list[str]:
        rounds = [{name: seconds(way) for name, way in self.ways.items()} for _ in range(ROUNDS)]
        times = {name: statistics.median(each[name] for each in rounds) for name in self.ways}
        row = [self.size]
        for taken in times.values():
            row.append(f"{TOKENS / taken:.0f}, {as_ratio(times['stock'] / taken)}")
        return [*row, f"{self.first_seconds[COMPILED]:.0f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=SIZES)
    rows = [Race(size).row() for size in parser.parse_args().sizes]
    header = ["size", "stock", "accelerated", "Liger", COMPILED, "its first call"]
    print(table(header, rows))


if __name__ == "__main__":
    main()
