"""Records an op's calls for PyTorch's autograd, from what its plugin declares."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import torch

from .._binding import Binder, Kwargs, Run, Values, as_tuple
from . import private
from .no_gradient import fail_later, run_without_gradient
from .outputs import outputs_of
from .tensors import needs_gradient, note_written, tensors_in

# An op by name: its binder, and what runs it as PyTorch sees it. None if it cannot be called.
FindOp = Callable[[str], tuple[Binder, Run] | None]


def _in_order(gradient: torch.Tensor, order: list[int] | None) -> torch.Tensor:
    if order is None:
        return gradient.contiguous()
    back = [order.index(axis) for axis in range(len(order))]
    return gradient.permute(order).contiguous().permute(back)


def _no_gradient_for(binder: Binder, place: int) -> str:
    return f"{binder.title} has no gradient for {binder.names[place]!r}. Detach that argument."


def _picker(places: list[int]) -> Callable[[Values], Values]:
    """Gives a tuple of the items at these places, without a loop in Python."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


class Backward:
    """Carries values between an op and its backward op."""

    def __init__(self, binder: Binder, backward: Binder, run: Run) -> None:
        self._binder, self._run, self._defaults = binder, run, backward.defaults
        self._takes_any_strides = backward.parsed["any_strides"]
        # From a place among the backward op's arguments to one among the op's.
        roles: dict[str, dict[int, int]] = defaultdict(dict)
        for at, (role, place) in enumerate(binder.parsed["backward"]):
            roles[role][at] = place
        tensors = {at: place for at, place in roles["saved"].items() if place in binder.tensors}
        others = {at: place for at, place in roles["saved"].items() if at not in tensors}
        self._saved = [*tensors, *others]
        # These pick from the op's arguments, followed by its results.
        results = {place: len(binder.names) + index for index, place in enumerate(binder.outputs)}
        self._pick_tensors = _picker([results.get(place, place) for place in tensors.values()])
        self._pick_others = _picker(list(others.values()))
        self._incoming = {
            at: binder.outputs.index(place) for at, place in roles["incoming"].items()
        }
        self._outgoing = [roles["outgoing"][at] for at in backward.outputs]

        outputs = dict(enumerate(outputs_of(binder)))
        with_gradients = {index: outputs.pop(index) for index in self._incoming.values()}
        self._wants_zeros = len(with_gradients) > 1
        self._strided = {at: each for at, each in with_gradients.items() if not each.is_row_major}
        self._constant = [index for index, output in outputs.items() if not output.holds_integers]
        self._has_lists = any(binder.info.args[place].type[-1] == "]" for place in others.values())
        self._buffers = [place for place in binder.written if place not in binder.outputs]
        self._without = [
            place for place in binder.tensors if place not in (*self._outgoing, *binder.written)
        ]
        self._is_unusual = any(
            (self._strided, self._constant, self._has_lists, self._buffers, self._without)
        )

        name = binder.info.name
        self.quick_apply = private.apply_without_transforms(type(name, (_Recorded,), {}))
        self._transformed: Any = type(name, (_RecordedForTransforms,), {})

    def apply(self, run: Run, values: Values) -> Any:
        apply = self._transformed.apply if private.is_transforming() else self.quick_apply
        return apply(self, run, *values)

    def save(self, ctx: Any, values: Values, results: Any) -> None:
        outputs = results if type(results) is tuple else (results,)
        if self._is_unusual:
            values = self._save_the_unusual(ctx, values, outputs)
        ctx.save_for_backward(*self._pick_tensors(values + outputs))
        ctx.call = self, self._pick_others(values)
        ctx.set_materialize_grads(self._wants_zeros)

    def _save_the_unusual(self, ctx: Any, values: Values, outputs: Values) -> Values:
        for place in self._buffers:
            note_written(tensors_in(values[place]))
        if self._constant:
            ctx.mark_non_differentiable(*tensors_in([outputs[index] for index in self._constant]))
        ctx.orders = {index: output.order(values) for index, output in self._strided.items()}
        ctx.types = {
            place: (values[place].shape, values[place].dtype)
            for place in self._without
            if ctx.needs_input_grad[2 + place]
        }
        # The caller may change a list before the backward pass.
        return tuple(tuple(each) if isinstance(each, list) else each for each in values)

    def gradients(self, ctx: Any, others: Values, incoming: Values) -> Values:
        results: list[Any] = [None] * (2 + len(self._binder.names))
        arguments: list[Any] = list(self._defaults)
        given = None
        for at, index in self._incoming.items():
            gradient = incoming[index]
            if gradient is not None:
                given = gradient
                if not self._takes_any_strides:
                    order = ctx.orders[index] if index in self._strided else None
                    gradient = _in_order(gradient, order)
            arguments[at] = gradient
        if given is None:
            return tuple(results)
        for place, each in ctx.types.items() if self._without else ():
            results[2 + place] = fail_later(given, *each, _no_gradient_for(self._binder, place))
        for at, value in zip(self._saved, (*ctx.saved_tensors, *others), strict=True):
            arguments[at] = value
        for place, gradient in zip(self._outgoing, as_tuple(self._run(*arguments)), strict=False):
            if ctx.needs_input_grad[2 + place]:
                results[2 + place] = gradient
        return tuple(results)


def _backward(ctx: Any, *incoming: Any) -> Values:
    plan, others = ctx.call
    return plan.gradients(ctx, others, incoming)  # type: ignore[no-any-return]


class _Recorded(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, plan: Backward, run: Run, *values: Any) -> Any:
        results = run(*values)
        plan.save(ctx, values, results)
        return results

    backward = staticmethod(_backward)


class _RecordedForTransforms(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(plan: Backward, run: Run, *values: Any) -> Any:
        return run(*values)

    @staticmethod
    def setup_context(ctx: Any, inputs: Values, output: Any) -> None:
        inputs[0].save(ctx, inputs[2:], output)

    backward = staticmethod(_backward)


class Recorder:
    def __init__(self, binder: Binder, find_op: FindOp) -> None:
        self._binder = binder
        name = binder.info.backward
        found = find_op(name) if name else None
        self._backward = Backward(binder, *found) if found else None

    def record(self, values: Values, run: Run) -> Any:
        """`run` makes the call behind autograd's back."""
        binder = self._binder
        needing = [
            (place, tensor)
            for place in (binder.tensors if torch.is_grad_enabled() else ())
            for tensor in tensors_in(values[place])
            if needs_gradient(tensor)
        ]
        if not needing:
            results = run(*values)
            note_written([each for place in binder.written for each in tensors_in(values[place])])
            return results
        if message := self._why_no_gradient(values, [place for place, _ in needing]):
            return run_without_gradient(binder, values, run, needing, message)
        assert self._backward is not None
        return self._backward.apply(run, values)

    def route(self, run: Run) -> Callable[[Values, Kwargs], Any]:
        """For the calls of plain tensors that are known to need recording."""
        binder, plan = self._binder, self._backward
        has_lists = any(arg.type == "Tensor[]" for arg in binder.info.args)
        if plan is None or has_lists or len(binder.written) > len(binder.outputs):
            return lambda args, kwargs: self.record(binder.bind(args, kwargs), run)
        apply, is_transforming, defaults = (
            plan.quick_apply,
            private.is_transforming,
            binder.defaults,
        )
        head = plan, run
        without_outputs = range(binder.least, min(binder.most, *binder.outputs) + 1)

        def call(args: Values, kwargs: Kwargs) -> Any:
            if kwargs or len(args) not in without_outputs or is_transforming():
                return self.record(binder.bind(args, kwargs), run)
            return apply(*head + args + defaults[len(args) :])

        return call

    def _why_no_gradient(self, values: Values, needing: list[int]) -> str | None:
        binder = self._binder
        if self._backward is None:
            return f"{binder.title} has no gradient, as its plugin declares no backward op for it."
        if any(values[place] is not None for place in binder.outputs):
            return f"{binder.title} has no gradient when it is passed its output. Leave that out."
        for place in needing:
            if place in binder.written or binder.info.args[place].type == "Tensor[]":
                return _no_gradient_for(binder, place)
        return None
