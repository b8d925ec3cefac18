"""Compiles a model for serve.cpp, and prints its result: package.py MODEL.pt2 cpu|cuda"""

import sys
from pathlib import Path

import torch

import archload
import archload.torch

conv = archload.open("causal_conv", roots=Path(__file__).parent.parent / "causal_conv")
# Under a name that another build of the plugin can take, such as the one that ships with serve.
archload.torch.register(conv, "archload_causal_conv")


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.taps = torch.nn.Parameter(torch.randn(4, 3))
        self.weight = torch.nn.Parameter(torch.randn(8))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden, residual = conv.causal_conv(x, self.taps), x * 2
        archload.ops.fused_add_rmsnorm(hidden, residual, self.weight)
        return archload.ops.silu_and_mul(hidden + residual)


if __name__ == "__main__":
    path, device = sys.argv[1:]
    model, x = Model().to(device), torch.linspace(-1, 1, 32).view(1, 4, 8).to(device)
    with torch.no_grad():
        torch._inductor.aoti_compile_and_package(
            torch.export.export(model, (x,)), package_path=path
        )
        print(*model(x).flatten().tolist(), sep="\n")
