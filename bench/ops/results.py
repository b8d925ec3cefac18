"""What the benchmark records, and the ratios drawn from it."""

from __future__ import annotations

from dataclasses import dataclass, field

TUNED = "sm90"
TUNED_NO_PDL = "sm90, no PDL"
PRECISE = "sm100"
GENERIC = "generic"
SEPARATE = "separate ops"
EAGER = "eager"
COMPILE = "torch.compile"
FLASHINFER = "FlashInfer"
COPY = "copy"
PEERS = (EAGER, COMPILE, FLASHINFER)

LARGE_BYTES = 200e6


@dataclass
class Result:
    family: str
    op: str
    rows: int
    width: int
    moved_bytes: int
    flashinfer_has_pdl: bool
    times: dict[str, float] = field(default_factory=dict)  # microseconds, by contestant
    missing: dict[str, str] = field(default_factory=dict)  # why a contestant has no time
    errors: dict[str, dict[str, float]] = field(default_factory=dict)  # by dtype and variant

    @property
    def shape(self) -> str:
        return f"{self.rows} × {self.width}"  # noqa: RUF001

    @property
    def large(self) -> bool:
        return self.moved_bytes > LARGE_BYTES

    def ratio(self, slower: str, faster: str) -> float | None:
        if slower not in self.times or faster not in self.times:
            return None
        return self.times[slower] / self.times[faster]

    def has_pdl(self, peer: str) -> bool:
        return peer == COMPILE or (peer == FLASHINFER and self.flashinfer_has_pdl)

    def speedup(self, same_settings: bool = True) -> float | None:
        """Over the closest peer. With the same settings, one without PDL meets sm90 without."""
        ratios = (
            self.ratio(peer, TUNED_NO_PDL if same_settings and not self.has_pdl(peer) else TUNED)
            for peer in PEERS
        )
        return min((ratio for ratio in ratios if ratio is not None), default=None)
