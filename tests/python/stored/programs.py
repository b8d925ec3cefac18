"""The programs beside this file, which commit a64d42c exported by running it on PyTorch 2.11.

Never export them again: they stand for what users have stored.
"""

from pathlib import Path

import torch

import archload
from archload import ops

FOLDER = Path(__file__).parent
returning = archload.open("returning_ops")


class Layer(torch.nn.Module):
    def forward(self, x, weight):
        x, residual = x * 2, x + 1
        ops.fused_add_rmsnorm(x, residual, weight, 0.25)
        out = torch.empty_like(x)
        ops.rmsnorm(x, weight, out=out)
        return ops.silu_and_mul(ops.rmsnorm(out, weight, 1e-3)), residual


class Returning(torch.nn.Module):
    def forward(self, x, weight):
        parts = [x + 1, x + 2]
        returning.scale_each(parts, [2.0, 0.5])
        sums, total = returning.pair_sums(returning.stack(parts), with_total=True)
        out = torch.empty_like(x)
        returning.product(x, returning.negate(None, x), 3, out=out)
        return sums, total, out, returning.full(weight, [2, 1], 1.5, torch.float64)


def make_inputs():
    return torch.linspace(-1, 1, 16).view(2, 8), torch.linspace(1, 2, 8)


PROGRAMS = {
    name + form: (model, make_inputs)
    for name, model in {"layer": Layer(), "returning": Returning()}.items()
    for form in ("", "_functional")
}

if __name__ == "__main__":
    for name, (model, _) in PROGRAMS.items():
        program = torch.export.export(model, make_inputs())
        program = program.run_decompositions() if name.endswith("_functional") else program
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)  # which holds this machine's paths
        torch.export.save(program, FOLDER / f"{name}.pt2")
