"""Walks the trees that the host makes of an output's declaration, on sizes that may be symbolic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# A number, a dtype's name, or a list of an operation and its operands.
# docs/reference/abi.md has them all.
Tree = Any


class Symbols(NamedTuple):
    """What a framework's symbolic sizes need besides Python's operators."""

    min: Callable[[Any, Any], Any]
    max: Callable[[Any, Any], Any]
    unknown: Callable[[], Any]


def evaluate(tree: Tree, values: Sequence[Any], symbols: Symbols) -> Any:
    if not isinstance(tree, list):
        return tree
    if tree[0] == "arg":
        value = values[tree[1]]
        return int(value) if isinstance(value, bool) else value
    operands = [evaluate(operand, values, symbols) for operand in tree[1:]]
    if tree[0] == "?":
        return symbols.unknown()
    if len(operands) == 2:
        return _of_two(tree[0], operands[0], operands[1], symbols)
    if tree[0] == "axes":
        return list(operands[0].shape[operands[1] : operands[2]])
    return _of_one(tree[0], operands[0])


def _of_one(operation: str, value: Any) -> Any:
    if operation == "dtype":
        return value.dtype
    if operation == "ndim":
        return value.ndim
    if operation == "len":
        return len(value)
    if operation == "items":
        return list(value)
    count = 1
    for size in value.shape:
        count = count * size
    return count


def _of_two(operation: str, a: Any, b: Any, symbols: Symbols) -> Any:
    if operation == "size":
        return a.shape[b]
    if operation == "item":
        return a[b]
    if operation == "+":
        return a + b
    if operation == "-":
        return a - b
    if operation == "*":
        return a * b
    if operation == "/":
        return a // b
    if operation == "%":
        return a % b
    if operation == "ceil_div":
        return -(-a // b)
    return symbols.min(a, b) if operation == "min" else symbols.max(a, b)


def shape_of(trees: list[Tree], values: Sequence[Any], symbols: Symbols) -> list[Any]:
    shape: list[Any] = []
    for tree in trees:
        sizes = evaluate(tree, values, symbols)
        shape += sizes if isinstance(sizes, list) else [sizes]
    return shape


def order_in_memory(shape: Sequence[Any], strides: Sequence[Any]) -> list[int]:
    """The axes from the outermost. One that is broadcast or has one element keeps its place."""
    order = list(range(len(shape)))
    movable = [axis for axis in order if shape[axis] > 1 and strides[axis] != 0]
    for axis in movable:
        # Not by sorting, which the compiler cannot do on symbolic strides.
        outer = [
            other
            for other in movable
            if (strides[other] >= strides[axis] if other < axis else strides[other] > strides[axis])
        ]
        order[movable[len(outer)]] = axis
    return order
