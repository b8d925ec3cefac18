"""What the benchmark records, and the ratios drawn from it."""

from __future__ import annotations

from dataclasses import dataclass, field

TUNED = "sm90"
PRECISE = "sm100"
GENERIC = "generic"
COPY = "copy"
SGLANG = "SGLang"
FLASHINFER = "FlashInfer"
COMPILE = "torch.compile"
EAGER = "eager"
PEERS = (SGLANG, FLASHINFER, COMPILE, EAGER)

SGLANG_HAS = "Ops that SGLang has"
FUSED = "Ops that take SGLang two launches"
OTHERS = "Other ops"
SIZES = "Other models' sizes"
SAMPLING = "Sampling"
PEAKED = "Sampling without a small k"
AWKWARD = "Narrow and odd widths"

Times = dict[str, float]  # microseconds, by contestant


def is_peer(name: str) -> bool:
    return name.startswith(PEERS)


def fastest_peer(times: Times) -> str | None:
    return min(filter(is_peer, times), key=times.__getitem__, default=None)


def speedup(times: Times) -> float | None:
    peer = fastest_peer(times)
    return None if peer is None or TUNED not in times else times[peer] / times[TUNED]


@dataclass
class Result:
    family: str
    label: str
    rows: int
    width: int
    times: Times = field(default_factory=dict)  # back to back
    fresh_times: Times = field(default_factory=dict)  # after a kernel that writes the input
    missing: dict[str, str] = field(default_factory=dict)  # why a contestant has no time
    errors: dict[str, dict[str, float]] = field(default_factory=dict)  # by dtype and variant
