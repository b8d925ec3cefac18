"""Renormalising and sampling. The width is the vocabulary."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from sglang_kernels import kernels
from torch import Tensor

from .base import Case, Function, Tensors, Ways, widen

TOP_K = 50
TOP_P = 0.8999999761581421  # 0.9 in fp32, so that the reference has the same limit


class Renorm(Case):
    @property
    def formula_is_peer(self) -> bool:
        return False

    @property
    def by_count(self) -> bool:
        return self.op == "top_k_renorm_probs"

    def inputs(self) -> Tensors:
        logits = 2 * self.random(self.rows, self.width, dtype=torch.float32)
        return (logits.softmax(-1).to(self.dtype),)

    def moved_bytes(self) -> int:
        return self.matrix_bytes(1, 4)

    def formula(self, *tensors: Tensor) -> Tensors:
        probs = widen(tensors[0])
        if self.by_count:
            least = probs.topk(TOP_K, sorted=False).values.amin(-1, keepdim=True)
        else:
            ordered = probs.sort(descending=True).values
            before = ordered.cumsum(-1) - ordered
            least = torch.where(before < TOP_P, ordered, 1).amin(-1, keepdim=True)
        kept = torch.where(probs >= least, probs, 0)
        return (kept / kept.sum(-1, keepdim=True),)

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        out = self.empty(self.rows, self.width, dtype=torch.float32)
        getattr(ops, self.op)(out, *tensors, None, TOP_K if self.by_count else TOP_P)
        return (out,)

    def flashinfer(self, package: Any) -> Ways:
        function = getattr(package.sampling, self.op)
        return {"": lambda probs: (function(probs, TOP_K if self.by_count else TOP_P),)}


def cake(probs: Tensor, k: int, p: float) -> Any:
    """FlashInfer's sampler for a k of up to 1024."""
    draw = importlib.import_module("flashinfer.cake_sampling").top_k_top_p_sampling_from_probs
    return draw(probs, k, p, philox_seed=1, philox_offset=0)


def flashinfer_samplers(package: Any) -> Ways:
    """Its ways from logits to tokens. The second filters as `sample` does; the others take top-p
    of what top-k leaves."""
    sampling = package.sampling
    seed = {"seed": 1, "offset": 0}

    def from_logits(order: str) -> Function:
        return lambda logits, *_: (
            sampling.top_k_top_p_sampling_from_logits(
                logits, TOP_K, TOP_P, filter_apply_order=order, **seed
            ),
        )

    def in_clusters(softmax: Any) -> Function:
        return lambda logits, *_: (cake(softmax(logits), TOP_K, TOP_P),)

    def joint(logits: Tensor, *_: Tensor) -> Tensors:
        probs = sampling.softmax(logits)
        return (
            sampling.top_k_top_p_sampling_from_probs(
                probs, TOP_K, TOP_P, filter_apply_order="joint", **seed
            ),
        )

    return {
        "top-k first": from_logits("top_k_first"),
        "joint": joint,
        "cake": in_clusters(sampling.softmax),
        "cake, torch softmax": in_clusters(lambda x: x.softmax(-1, dtype=torch.float32)),
    }


@dataclass
class Sample(Case):
    temperature: float = 1.0
    top_k: int = TOP_K
    tolerance = 0

    @property
    def formula_is_peer(self) -> bool:
        return not self.temperature

    @property
    def label(self) -> str:
        return "`sample`, " + (
            "greedy" if not self.temperature else "top-k and top-p" if self.top_k else "top-p"
        )

    def inputs(self) -> Tensors:
        return 2 * self.matrix(), torch.randint(2**62, (self.rows,), device=self.device)

    def moved_bytes(self) -> int:
        return self.matrix_bytes(1)

    def formula(self, *tensors: Tensor) -> Tensors:
        if not self.temperature:
            return (tensors[0].argmax(-1),)
        probs = widen(tensors[0]).softmax(-1)
        probs, tokens = probs.topk(self.top_k) if self.top_k else probs.sort(descending=True)
        odds = torch.where(probs.cumsum(-1) - probs < TOP_P, probs, 0)
        winners = (odds / torch.empty_like(odds).exponential_()).argmax(-1, keepdim=True)
        return (tokens.gather(-1, winners)[:, 0],)

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        out = self.empty(self.rows, dtype=torch.int32)
        ops.sample(out, *tensors, None, self.temperature, self.top_k, TOP_P)
        return (out,)

    def sglang(self) -> Ways:
        def call(logits: Tensor, _: Tensor) -> Tensors:
            out = self.empty(self.rows, dtype=torch.int32)
            kernels("argmax").run(logits, out, None)
            return (out,)

        return {} if self.temperature else {"": call}

    def flashinfer(self, package: Any) -> Ways:
        def top_p_alone(logits: Tensor, _: Tensor) -> Tensors:
            probs = package.sampling.softmax(logits)
            return (package.sampling.top_p_sampling_from_probs(probs, TOP_P, seed=1, offset=0),)

        if not self.temperature:
            return {}
        return flashinfer_samplers(package) if self.top_k else {"": top_p_alone}

    def comparable(self, inputs: Tensors, results: Tensors) -> Tensors:
        """Whether each token is one that may be drawn."""
        logits = inputs[0].double()
        larger = logits > logits.gather(-1, results[0].long()[:, None])
        most = (self.top_k or self.width) if self.temperature else 1
        stays = (larger.sum(-1) < most) & ((logits.softmax(-1) * larger).sum(-1) < TOP_P + 1e-4)
        return (stays.double(),)


# Rows take these (temperature, k, p) in turn.
PEAKED_SETTINGS = {
    "temperature alone": [(1.0, 0, 1.0)],
    "top-p alone": [(1.0, 0, TOP_P)],
    "k = 1000": [(1.0, 1000, 1.0)],
    "mixed rows": [(1.0, 0, 1.0), (0.7, 0, TOP_P), (0.8, TOP_K, TOP_P), (1.0, 1000, 1.0)],
}


@dataclass
class PeakedSample(Case):
    """As from a model, the probability of the token of rank r falls as r^-1.5."""

    settings: str = ""
    tolerance = 0

    @property
    def formula_is_peer(self) -> bool:
        return False

    @property
    def label(self) -> str:
        return f"`sample`, {self.settings}"

    def inputs(self) -> Tensors:
        ranks = self.matrix().argsort(-1) + 1
        return -1.5 * ranks.log(), torch.randint(2**62, (self.rows,), device=self.device)

    def shared_inputs(self) -> Tensors:
        rows = (PEAKED_SETTINGS[self.settings] * self.rows)[: self.rows]
        heat, k, p = torch.tensor(rows, device=self.device).T.contiguous()
        return heat, torch.where(k > 0, k, self.width).int(), p

    def moved_bytes(self) -> int:
        return self.matrix_bytes(1)

    def formula(self, *tensors: Tensor) -> Tensors:
        return (tensors[0].argmax(-1),)  # one of the tokens that may be drawn

    def archload(self, ops: Any, *tensors: Tensor) -> Tensors:
        out = self.empty(self.rows, dtype=torch.int32)
        first, *others = PEAKED_SETTINGS[self.settings]
        ops.sample(out, *tensors[:2], None, *first, 0.0, *(tensors[2:] if others else ()))
        return (out,)

    def flashinfer(self, package: Any) -> Ways:
        sampling, seed = package.sampling, {"seed": 1, "offset": 0}
        softmax = sampling.softmax
        ways: dict[str, dict[str, Callable[..., Tensor]]] = {
            "temperature alone": {
                "logits": lambda x, *_: sampling.sampling_from_logits(x, **seed),
                "probs": lambda x, *_: sampling.sampling_from_probs(softmax(x), **seed),
            },
            "top-p alone": {
                "": lambda x, *_: sampling.top_p_sampling_from_probs(softmax(x), TOP_P, **seed)
            },
            "k = 1000": {
                "probs": lambda x, *_: sampling.top_k_sampling_from_probs(softmax(x), 1000, **seed),
                "logits": lambda x, *_: sampling.top_k_top_p_sampling_from_logits(
                    x, 1000, 1.0, **seed
                ),
                "cake": lambda x, *_: cake(softmax(x), 1000, 1.0),
            },
            "mixed rows": {
                "": lambda x, _, heat, k, p: sampling.top_k_top_p_sampling_from_probs(
                    softmax(x, heat), k, p, filter_apply_order="joint", **seed
                )
            },
        }

        def in_tuple(draw: Callable[..., Tensor]) -> Function:
            return lambda *tensors: (draw(*tensors),)

        return {name: in_tuple(draw) for name, draw in ways[self.settings].items()}

    def comparable(self, inputs: Tensors, results: Tensors) -> Tensors:
        """Whether each token is one that may be drawn."""
        logits, _, heat, k, p = inputs
        larger = logits > logits.gather(-1, results[0].long()[:, None])
        mass = ((logits.double() / heat[:, None]).softmax(-1) * larger).sum(-1)
        return (((larger.sum(-1) < k) & (mass < p + 1e-4)).double(),)
