"""Runs an op on copies of the tensors that it cannot be given as they are."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Any

import torch

from .._binding import Binder, Run, Values, as_results, as_tuple
from . import private
from .misplacing import would_be_misplaced
from .tensors import is_lazy, replace_tensors, tensors_in

# The compiler would see through clone(), and write the original again.
_library = torch.library.Library("archload_copies", "DEF")
_library.define("copy(Tensor original) -> Tensor")
_library.impl("copy", torch.clone, "CompositeExplicitAutograd")
torch.library.register_fake("archload_copies::copy", partial(torch.empty_like), lib=_library)


def _memory_of(tensor: torch.Tensor) -> tuple[torch.UntypedStorage, str]:
    """The layout is text, since comparing symbolic sizes would tie the graph to their values."""
    layout = tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
    return tensor.untyped_storage(), str(layout)


def _misplaced(binder: Binder, values: Values) -> set[int]:
    """The ids of such written tensors. One that is written twice could become two in Inductor."""
    traced = [
        tensor
        for place in binder.written
        for tensor in tensors_in(values[place])
        if private.base_while_compiling(tensor) is not None
    ]
    if not traced:  # as in every eager call
        return set()
    writes = Counter(map(_memory_of, traced))
    return {id(each) for each in traced if writes[_memory_of(each)] > 1 or would_be_misplaced(each)}


def with_copies(binder: Binder, values: Values, run: Run) -> Run:
    misplaced = _misplaced(binder, values)
    lazy = (is_lazy(tensor) for place in binder.tensors for tensor in tensors_in(values[place]))
    return partial(_run_on_copies, binder, run) if misplaced or any(lazy) else run


def _run_on_copies(binder: Binder, run: Run, *values: Any) -> Any:
    """Copies back what the op writes."""
    misplaced = _misplaced(binder, values)
    copies: dict[tuple[torch.UntypedStorage, str], torch.Tensor] = {}
    originals: dict[torch.Tensor, torch.Tensor] = {}

    def copy_of(place: int, tensor: torch.Tensor) -> torch.Tensor:
        if place not in binder.written:
            return tensor.detach().clone() if is_lazy(tensor) else tensor
        if not is_lazy(tensor) and id(tensor) not in misplaced:
            return tensor
        if private.has_no_memory(tensor):
            raise binder.refusal(place, "cannot be passed: it has no memory")
        memory = _memory_of(tensor)
        if memory not in copies:
            copies[memory] = torch.ops.archload_copies.copy.default(tensor.detach())
            originals[copies[memory]] = tensor
        return copies[memory]

    results = run(*(replace_tensors(each, partial(copy_of, at)) for at, each in enumerate(values)))
    # As with a kernel's own writes, it is the caller who tells autograd.
    with private.keeping_version(
        tuple(each for each in originals.values() if not each.is_inference())
    ):
        for copy, original in originals.items():
            original.detach().copy_(copy)
    return as_results(replace_tensors(as_tuple(results), lambda made: originals.get(made, made)))
