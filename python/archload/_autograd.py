"""Records an op's calls for PyTorch's autograd, from what its plugin declares."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from ._binding import Binder
from ._errors import InvalidArgumentError
from ._no_gradient import cut_off
from ._op import Op, TrackedOp
from ._torch_hooks import note_written, tensors_in

Values = tuple[Any, ...]
Run = Callable[[Values], Any]

_GRADIENT = "grad_"


def _as_tuple(results: Any) -> Values:
    return results if isinstance(results, tuple) else (results,)


class Backward:
    """How the arguments and results of an op's backward op match its own, which is by name."""

    def __init__(self, op: Op, forward: Binder) -> None:
        self.forward = forward
        self.op = TrackedOp(op._plugin, str(forward.info.backward), op._device)
        info = op._plugin._info(self.op.name)
        names = forward.names
        outputs = [output.name for output in forward.info.outputs]
        shared = [arg for arg in info.args if arg.name in names]
        self.tensor_names = [arg.name for arg in shared if arg.type == "Tensor"]
        self.tensor_places = [names.index(name) for name in self.tensor_names]
        self.other_places = {
            arg.name: names.index(arg.name) for arg in shared if arg.type != "Tensor"
        }
        taken = {arg.name for arg in info.args} - set(names)
        self.incoming = {
            _GRADIENT + name: at for at, name in enumerate(outputs) if _GRADIENT + name in taken
        }
        self.constant_outputs = [
            at for at in range(len(outputs)) if at not in self.incoming.values()
        ]
        self.outgoing = [
            names.index(output.name.removeprefix(_GRADIENT)) for output in info.outputs
        ]
        self.function: Any = type(op.name, (_Differentiable,), {})


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, plan: Backward, run: Run, *values: Any) -> Any:
        results = run(values)
        outputs, known = _as_tuple(results), list(values)
        for place, output in zip(plan.forward.outputs, outputs, strict=False):
            known[place] = output
        ctx.save_for_backward(*[known[place] for place in plan.tensor_places])
        ctx.call = plan, {name: known[place] for name, place in plan.other_places.items()}
        if plan.constant_outputs:
            ctx.mark_non_differentiable(
                *[outputs[at] for at in plan.constant_outputs if outputs[at] is not None]
            )
        if len(plan.incoming) == 1:
            ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        plan, others = ctx.call
        results = [None] * (2 + len(plan.forward.names))
        incoming = {
            name: gradients[at].contiguous()
            for name, at in plan.incoming.items()
            if gradients[at] is not None
        }
        if incoming:
            saved = dict(zip(plan.tensor_names, ctx.saved_tensors, strict=True))
            for place, gradient in zip(
                plan.outgoing, _as_tuple(plan.op(**incoming, **saved, **others)), strict=False
            ):
                results[2 + place] = gradient if ctx.needs_input_grad[2 + place] else None
        return tuple(results)


class Recorder:
    def __init__(self, op: Op) -> None:
        self.binder = Binder(op)
        args = self.binder.info.args
        self._tensor_places = [at for at, arg in enumerate(args) if arg.type.startswith("Tensor")]
        self._backward = Backward(op, self.binder) if self.binder.info.backward else None
        if self._backward is not None:
            # A call has a gradient if none of these is a tensor that needs one, or that is written.
            self._others = [at for at in self._tensor_places if at not in self._backward.outgoing]
            # Function.apply without its Python part, which serves only torch.func.
            self._apply = super(torch.autograd.Function, self._backward.function).apply  # type: ignore[misc]

    def call(self, args: Values, kwargs: dict[str, Any]) -> Any:
        """For a call that is known to need recording, with plain tensors."""
        values = self.binder.bind(args, kwargs)
        if self._has_gradient(values):
            return self._apply(self._backward, self.binder.run, *values)
        return self._record_no_gradient(values, self.binder.run)

    def record(self, values: Values, run: Run) -> Any:
        """For any call. `run` makes it without autograd."""
        if forward_ad._current_level >= 0:
            self._refuse_tangents(values)
        if not (torch.is_grad_enabled() and self._needing_gradients(values)):
            results = run(values)
            for place in self.binder.written:
                note_written(values[place])
            return results
        if self._backward is not None and self._has_gradient(values):
            return self._backward.function.apply(self._backward, run, *values)
        return self._record_no_gradient(values, run)

    def _has_gradient(self, values: Values) -> bool:
        if self._backward is None:
            return False
        for place in self._others:
            value = values[place]
            if value is not None and (
                place in self.binder.written or any(t.requires_grad for t in tensors_in(value))
            ):
                return False
        return True

    def _needing_gradients(self, values: Values) -> list[tuple[int, torch.Tensor]]:
        return [
            (place, tensor)
            for place in self._tensor_places
            for tensor in tensors_in(values[place])
            if tensor.requires_grad
        ]

    def _refuse_tangents(self, values: Values) -> None:
        for place in self._tensor_places:
            if any(
                forward_ad.unpack_dual(t).tangent is not None for t in tensors_in(values[place])
            ):
                raise InvalidArgumentError(
                    f"{self.binder.title}: {self.binder.names[place]!r} has a tangent, "
                    "and ops have no forward-mode gradients"
                )

    def _record_no_gradient(self, values: Values, run: Run) -> Any:
        needing = self._needing_gradients(values)
        message = f"{self.binder.title} {self._why_no_gradient([place for place, _ in needing])}"
        results = run(values)
        written = list(values)
        for place, output in zip(self.binder.outputs, _as_tuple(results), strict=False):
            written[place] = output
        sources = [tensor for _, tensor in needing]
        for place in self.binder.written:
            for tensor in tensors_in(written[place]):
                cut_off(tensor, sources, message)
        return results

    def _why_no_gradient(self, needing: list[int]) -> str:
        if self._backward is None:
            return "has no gradient, as its plugin declares no backward op for it."
        for place in needing:
            if place not in self._backward.outgoing and place not in self.binder.written:
                return f"has no gradient for {self.binder.names[place]!r}. Detach that argument."
        return "has no gradient when it is passed its output. Leave the output out."
