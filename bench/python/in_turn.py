"""Timing two things against each other."""

import statistics
from collections.abc import Callable

Sampler = Callable[[], float]


def compare(title: str, ours: Sampler, peer_name: str, peer: Sampler, rounds: int) -> None:
    """Prints medians of samples taken in turn, so that drift hits both sides alike."""
    ours(), peer()
    samples = [(ours(), peer()) for _ in range(rounds)]
    our_time, peer_time = (statistics.median(side) * 1e6 for side in zip(*samples, strict=True))
    print(
        f"{title}: archload {our_time:.3f} µs, {peer_name} {peer_time:.3f} µs, "
        f"ratio {our_time / peer_time:.2f}"
    )
