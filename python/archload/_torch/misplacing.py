"""Foresees where Inductor would have an op write other memory than it was given."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Node

from . import private

_PLACES_INPUTS_WRONGLY = torch.__version__ < "2.16"

# The steps that Inductor drops if they change nothing: with the place of what they copy, or with
# the operand that leaves the other as it is.
_COPIES = {"clone": 0, "cat": 0, "repeat": 0, "constant_pad_nd": 0, "copy": 1, "slice_scatter": 1}
_NEUTRAL_OPERANDS = {"add": 0, "sub": 0, "mul": 1, "div": 1, "pow": 1}


def _surely_equal(a: Any, b: Any) -> bool:
    """Of sizes that may be symbolic, without tying the graph to their values."""
    from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

    return bool(statically_known_true(sym_eq(a, b)))


def _name_of(node: Node) -> str:
    """Of one of PyTorch's own ops, such as "mul" for aten.mul.Tensor."""
    namespace, _, rest = str(node.target).partition(".")
    return rest.partition(".")[0] if namespace == "aten" else ""


def _is_rearranged(node: Node, source: torch.Tensor) -> bool:
    return _name_of(node) == "clone" and not _surely_equal(
        source.stride(), node.meta["val"].stride()
    )


def _is_filled_with(operand: Any, number: int) -> bool:
    if isinstance(operand, Node):
        return _name_of(operand) == "full" and _is_filled_with(operand.args[1], number)
    return isinstance(operand, (int, float)) and operand == number


def _copied_from(node: Node) -> Node | None:
    name, sources = _name_of(node), []
    if name in _COPIES:
        sources = [node.args[_COPIES[name]]]
    elif name in _NEUTRAL_OPERANDS:
        first, second = node.args[:2]
        pairs = (first, second), (second, first)
        sources = [one for one, other in pairs if _is_filled_with(other, _NEUTRAL_OPERANDS[name])]
    for source in private.nodes_in(sources):
        value = source.meta.get("val")
        if (
            isinstance(value, torch.Tensor)
            and _surely_equal(value.shape, node.meta["val"].shape)
            and not _is_rearranged(node, value)
        ):
            return source
    return None


def _is_droppable_copy(start: Node) -> bool:
    """One that is copied back from ours does not count, or every later write would copy again."""
    node = start
    while source := _copied_from(node):
        node = source
    given = private.before_the_write(node)
    is_ours = given is not None and given.target is torch.ops.archload_copies.copy.default
    return node is not start and not is_ours


def _has_droppable_copy(node: Node) -> bool:
    return any(
        _copied_from(user) is node or (private.shares_memory(user) and _has_droppable_copy(user))
        for user in node.users
    )


def _replacements(start: Node) -> Iterator[torch.Tensor]:
    """What Inductor might use in its place, once it finds that `clone` or `* 1` changes nothing.

    Each release finds more such steps, so this takes every source with as many elements.
    """
    waiting, seen = [start], set()
    while waiting:
        node = waiting.pop()
        for source in node.all_input_nodes:
            value = source.meta.get("val")
            if source in seen or not isinstance(value, torch.Tensor):
                continue
            is_as_large = _surely_equal(value.numel(), start.meta["val"].numel())
            if is_as_large and not _is_rearranged(node, value):
                seen.add(source)
                waiting.append(source)
                yield value


def would_be_misplaced(written: torch.Tensor) -> bool:
    """Inductor has three faults here.

    It counts twice the offset of a graph's input, such as `pool[1]`: when the op writes a view of
    that input, and before 2.16 also when it copies the input. Where it drops a copy, a write to
    either can change both. And where it replaces a tensor, it keeps the old offset and strides.
    """
    base = private.base_while_compiling(written)
    if base is None:
        return False
    is_view, has_offset = base is not written, base.storage_offset() != 0
    if has_offset and (is_view or _PLACES_INPUTS_WRONGLY):
        return True
    node = private.node_while_compiling(base)
    if node is None:
        return False
    if _has_droppable_copy(node):
        return True
    if has_offset:
        # A write by one of PyTorch's ops, such as `x[index] = y`, loses the offset.
        return _surely_equal(node.meta["val"].storage_offset(), 0)
    return _is_droppable_copy(node) or any(
        not _surely_equal(other.storage_offset(), 0)
        or (
            is_view
            and _surely_equal(other.shape, base.shape)
            and not _surely_equal(other.stride(), base.stride())
        )
        for other in _replacements(node)
    )
