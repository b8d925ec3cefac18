"""Making backward() fail where it would otherwise lose a gradient without a word."""

from __future__ import annotations

import gc
from typing import Any

import torch

from .._binding import Binder, Run, Values, as_results, as_tuple
from .._errors import OpFailedError
from . import private
from .tensors import note_written, tensors_in

# An op, so that the compiler, which traces the backward pass along with the forward one, puts the
# failure off until that pass is run.
_library = torch.library.Library("archload_autograd", "DEF")
_library.define("fail(Tensor gradient, SymInt[] shape, ScalarType dtype, str message) -> Tensor")


def _fail(gradient: torch.Tensor, shape: list[int], dtype: torch.dtype, message: str) -> None:
    raise OpFailedError(message)


def _fake_fail(
    gradient: torch.Tensor, shape: list[int], dtype: torch.dtype, message: str
) -> torch.Tensor:
    return gradient.new_empty(shape, dtype=dtype)


_library.impl("fail", _fail, "CompositeExplicitAutograd")
_library.impl("fail", torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake("archload_autograd::fail", _fake_fail, lib=_library)
fail_later = torch.ops.archload_autograd.fail.default


class Sources(torch.autograd.Function):  # type: ignore[misc]
    """A zero that stands for all the tensors of a call that need gradients, and gives them none."""

    @staticmethod
    def forward(ctx: Any, message: str, *sources: torch.Tensor) -> Any:
        _SourcesForTransforms.setup_context(ctx, (message, *sources), None)
        return _SourcesForTransforms.forward(message, *sources)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return None, *(fail_later(gradient, *each, ctx.message) for each in ctx.types)


class _SourcesForTransforms(torch.autograd.Function):  # type: ignore[misc]
    """The same in the form that torch.func needs, which takes three times as long."""

    generate_vmap_rule = True

    @staticmethod
    def forward(message: str, *sources: torch.Tensor) -> Any:
        return sources[0].new_zeros((), dtype=torch.float32)

    @staticmethod
    def setup_context(ctx: Any, inputs: Values, output: Any) -> None:
        ctx.message = inputs[0]
        ctx.types = [(source.shape, source.dtype) for source in inputs[1:]]

    backward = staticmethod(Sources.backward)


class NoGradient(torch.autograd.Function):  # type: ignore[misc]
    """Becomes the history of `target`, which an op has just written from `sources`."""

    @staticmethod
    def forward(ctx: Any, target: torch.Tensor, sources: torch.Tensor, message: str) -> Any:
        ctx.mark_dirty(target)
        ctx.message = message
        return target

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return None, fail_later(gradient, (), torch.float32, ctx.message), None


_join = private.apply_without_transforms(Sources)
_cut_off = private.apply_without_transforms(NoGradient)


def _can_have_gradient(value: object) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def _is_parameter(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_leaf and tensor.requires_grad)


def _fail_on_reaching(leaf: Any, message: str) -> None:
    """A leaf can have no history. It is sound again once an optimiser or a loader writes it."""
    is_hooked = hasattr(leaf, "_archload_overwritten_at")
    leaf._archload_overwritten_at = written_at = getattr(leaf, "_archload_overwritten_at", [0])
    written_at[0] = private.version_of(leaf)
    if is_hooked:
        return
    same_counter = leaf.detach()

    def hook(gradient: torch.Tensor) -> Any:
        if private.version_of(same_counter) != written_at[0]:
            return None
        return fail_later(gradient, gradient.shape, gradient.dtype, message)

    leaf.register_hook(hook)


def _views_of(bases: dict[int, torch.Tensor]) -> list[torch.Tensor]:
    """A base does not know its views, so they are looked for, among the youngest objects first."""
    most = sum(private.most_views_of(base) for base in bases.values())
    views: list[torch.Tensor] = []
    with private.without_torch_function():
        for generation in range(3):
            views += [
                thing
                for thing in gc.get_objects(generation)
                if issubclass(type(thing), torch.Tensor)
                and (base := private.base_of(thing)) is not thing
                and id(base) in bases
            ]
            if len(views) >= most:
                break
    return views


def _free_from_split(written: list[torch.Tensor], sources: torch.Tensor, message: str) -> None:
    """PyTorch fails the next use of any view from split or chunk once one of them is written.

    It could not follow their gradients. There will be none, so the forward pass can go on. A view
    that is missed here gets that error, and never a wrong gradient.
    """
    bases = {id(base): base for base in map(private.base_of, filter(private.is_locked, written))}
    for view in _views_of(bases) if bases else []:
        private.unlock(view)
        if view.output_nr != 0:
            with private.keeping_version(view):
                _cut_off(view, sources, message)


def _refuse_what_can_have_no_history(binder: Binder, values: Values, read: list[Any]) -> None:
    remedy = "Pass a clone() of it, or make the call under torch.no_grad()"
    for place in binder.written:
        for tensor in tensors_in(values[place]):
            if private.is_transforming():
                problem = "under torch.func, which would lose gradients. Detach the inputs"
            elif tensor.is_inference():
                problem = f"from tensors that need gradients, and is an inference tensor. {remedy}"
            elif (read or private.is_locked(tensor)) and _is_parameter(private.base_of(tensor)):
                problem = (
                    f"from tensors that need gradients, and is a leaf that needs one. {remedy}"
                )
            else:
                continue
            raise binder.refusal(place, f"is written {problem}")


def run_without_gradient(
    binder: Binder, values: Values, run: Run, needing: list[tuple[int, torch.Tensor]], message: str
) -> Any:
    """Runs the op, and has any backward pass through what it wrote or returned fail."""
    read = [tensor for place, tensor in needing if place not in binder.written]
    _refuse_what_can_have_no_history(binder, values, read)
    if private.is_transforming():
        zero = _SourcesForTransforms.apply(message, *read)
        made = as_tuple(run(*values))
        return as_results(
            [each - zero.to(each.dtype) if _can_have_gradient(each) else each for each in made]
        )
    results = run(*values)
    # A view shares its base's history.
    overwritten = [private.base_of(tensor) for place, tensor in needing if place in binder.written]
    sources = _join(message, *read, *overwritten)
    written = [tensor for place in binder.written for tensor in tensors_in(values[place])]
    bases = {id(base): base for base in map(private.base_of, written)}
    _free_from_split(written, sources, message)
    note_written(written)
    for place, output in zip(binder.outputs, as_tuple(results), strict=False):
        if values[place] is None and output is not None:
            bases[id(output)] = output
    for base in bases.values():
        if _is_parameter(base):
            _fail_on_reaching(base, message)
        elif _can_have_gradient(base):
            _cut_off(base, sources, message)
    return results
