"""Trains a convolution to repeat its input two steps late, under autocast and torch.compile."""

from pathlib import Path

import torch

import archload

ops = archload.open("causal_conv", roots=Path(__file__).parent)  # built on first use


def loss_of(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    with torch.autocast(x.device.type, torch.bfloat16):
        y = ops.causal_conv(x, weight, p=0.1)
    return (y[..., 2:] - x[..., :-2]).square().mean()


def train(device: str, channels_last: bool, backend: str = "inductor") -> torch.Tensor:
    """Returns the mean of each tap, which should come to 0, 0.9, 0 and 0."""
    weight = torch.zeros(16, 4, device=device, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=2.0)
    step = torch.compile(loss_of, fullgraph=True, backend=backend)
    for _ in range(40):
        x = torch.randn(8, 16, 128, device=device)
        if channels_last:
            x = x.mT.contiguous().mT
        optimizer.zero_grad()
        step(x, weight).backward()
        optimizer.step()
    return weight.detach().mean(0)


if __name__ == "__main__":
    for channels_last in False, True:
        taps = train("cuda" if torch.cuda.is_available() else "cpu", channels_last)
        print(f"channels last: {channels_last}, taps:", *(f"{tap:.2f}" for tap in taps))
