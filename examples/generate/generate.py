"""Generates text from a Hugging Face Llama or Qwen3 checkpoint. Needs torch and transformers."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from typing import Any

import torch
from checkpoint import from_transformers
from model import Decoder, Model


def generate(
    checkpoint: Any, prompt: list[int], limit: int, seed: int = 0, **settings: float
) -> Iterator[int]:
    """Up to `limit` tokens, ending with the model's end token if it draws one."""
    ends = checkpoint.generation_config.eos_token_id
    # PyTorch's quicker attention kernels need the mask's rows aligned.
    context = -(-(len(prompt) + limit) // 16) * 16
    decoder = Decoder(Model(*from_transformers(checkpoint), 1, context), seed, **settings)
    if checkpoint.device.type == "cuda":
        decoder.capture()
    logits = decoder.read_prompt(prompt)
    for _ in range(limit):
        if not logits.max().isfinite():
            raise ValueError(f"The model's logits are NaN or infinite in {logits.dtype}.")
        token = int(decoder.tokens)
        yield token
        if token in (ends if isinstance(ends, list) else [ends]):
            return
        logits = decoder.step()
        decoder.positions += 1


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder"
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument(
        "--dtype",
        choices=["float32", "bfloat16", "float16"],
        help="float32 on the CPU, else bfloat16",
    )
    parser.add_argument("--tokens", type=int, default=100, help="the most to generate")
    parser.add_argument("--temperature", type=float, default=0.0, help="0 is greedy")
    parser.add_argument("--top-k", type=int, default=0)
    parser.add_argument("--top-p", type=float, default=1.0)
    parser.add_argument("--min-p", type=float, default=0.0)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer  # takes seconds

    dtype = getattr(
        torch, arguments.dtype or ("float32" if arguments.device == "cpu" else "bfloat16")
    )
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    checkpoint = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=dtype)
    checkpoint = checkpoint.to(arguments.device).requires_grad_(False)
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": arguments.prompt}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    else:
        prompt = tokenizer.encode(arguments.prompt)
    if not prompt:
        raise ValueError("The prompt is empty.")

    settings = {
        name: getattr(arguments, name) for name in ("temperature", "top_k", "top_p", "min_p")
    }
    streamer = TextStreamer(tokenizer, skip_special_tokens=True)
    for token in generate(checkpoint, prompt, arguments.tokens, arguments.seed, **settings):
        streamer.put(torch.tensor([token]))
    streamer.end()


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, ModuleNotFoundError) as error:
        sys.exit(f"generate.py: {error}")
