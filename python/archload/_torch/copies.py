"""Runs an op on copies of the tensors that it cannot be given as they are."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from .._binding import Binder, Run, Values, as_results, as_tuple
from . import private
from .tensors import is_lazy, replace_tensors, tensors_in

# The compiler would see through clone(), and write the original again.
_library = torch.library.Library("archload_copies", "DEF")
_library.define("copy(Tensor original) -> Tensor")
_library.impl("copy", torch.clone, "CompositeExplicitAutograd")
torch.library.register_fake("archload_copies::copy", partial(torch.empty_like), lib=_library)

_PLACES_INPUTS_WRONGLY = torch.__version__ < "2.16"


def _surely_equal(a: Any, b: Any) -> bool:
    """Of sizes that may be symbolic, without tying the graph to their values."""
    from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

    return bool(statically_known_true(sym_eq(a, b)))


def _replacements(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """What Inductor might use in its place, once it finds that `clone` or `* 1` changes nothing.

    Each release finds more such steps, so this takes every source with as many elements.
    """
    start = private.node_while_compiling(tensor)
    waiting, seen = [start] if start else [], set()
    while waiting:
        node = waiting.pop()
        for source in node.all_input_nodes:
            value = source.meta.get("val")
            if source in seen or not isinstance(value, torch.Tensor):
                continue
            is_rearranged = node.target is torch.ops.aten.clone.default and not _surely_equal(
                value.stride(), node.meta["val"].stride()
            )
            if _surely_equal(value.numel(), tensor.numel()) and not is_rearranged:
                seen.add(source)
                waiting.append(source)
                yield value


def _would_be_misplaced(written: torch.Tensor) -> bool:
    """Whether Inductor could have the op write other memory than this.

    It counts twice the offset of a graph's input, such as `pool[1]`: when the op writes a view of
    that input, and before 2.16 also when it copies the input. And where it replaces a tensor, it
    keeps the old one's offset and strides.
    """
    base = private.base_while_compiling(written)
    if base is None:
        return False
    is_view = base is not written
    if base.storage_offset() != 0:
        return is_view or _PLACES_INPUTS_WRONGLY
    return any(
        not _surely_equal(other.storage_offset(), 0)
        or (
            is_view
            and _surely_equal(other.shape, base.shape)
            and not _surely_equal(other.stride(), base.stride())
        )
        for other in _replacements(base)
    )


def _needs_copy(binder: Binder, place: int, tensor: torch.Tensor) -> bool:
    return is_lazy(tensor) or (place in binder.written and _would_be_misplaced(tensor))


def needs_copies(binder: Binder, values: Values) -> bool:
    return any(
        _needs_copy(binder, place, tensor)
        for place in binder.tensors
        for tensor in tensors_in(values[place])
    )


def _are_the_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    layouts = [(each.storage_offset(), each.shape, each.stride(), each.dtype) for each in (a, b)]
    return a.untyped_storage() is b.untyped_storage() and layouts[0] == layouts[1]


def run_on_copies(binder: Binder, run: Run, *values: Any) -> Any:
    """Copies back what the op writes."""
    originals: dict[torch.Tensor, torch.Tensor] = {}

    def copy_of(place: int, tensor: torch.Tensor) -> torch.Tensor:
        if not _needs_copy(binder, place, tensor):
            return tensor
        if place not in binder.written:
            return tensor.detach().clone()
        if private.has_no_memory(tensor):
            raise binder.refusal(place, "cannot be passed: it has no memory")
        for copy, original in originals.items():
            if _are_the_same(tensor, original):
                return copy
        copy = torch.ops.archload_copies.copy.default(tensor.detach())
        originals[copy] = tensor
        return copy

    results = run(*(replace_tensors(each, partial(copy_of, at)) for at, each in enumerate(values)))
    for copy, original in originals.items():
        original.detach().copy_(copy)
    return as_results(replace_tensors(as_tuple(results), lambda made: originals.get(made, made)))
