"""Which forms of a kernel to compile, by what each assumes of its pointers and integers.

Triton compiles a form for each mixture of aligned arguments, unaligned ones and ones of 1 that it
meets. Their layouts differ, and so do their sums. These are the mixtures that tensors and their
views give.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Any

from ._numbers import Number, code_of, is_multiple_of_16
from ._tensors import Argument
from ._trace import current

# Further ones share the last, which bounds the number of forms.
_MOST_QUESTIONS = 5
_MOST_TRANSPOSED = 3
_OUTPUTS = "outputs"


@dataclass(frozen=True)
class Assumed:
    aligned: bool = False
    one: bool = False
    wide: bool = False
    optional: bool = False


@dataclass
class _Parameter:
    """A pointer or an integer."""

    depends_on: list[str] | None
    """It is aligned if all of these are, and is never taken to be if this is None."""
    stride_of: tuple[str, int] | None = None
    size: str | None = None
    """Its C++, if it is a number that is made of no strides."""
    is_one: bool = False
    may_be_one: bool = False
    may_be_wide: bool = False


def _depends_on(value: Any, tensors: dict[str, Argument]) -> list[str] | None:
    """Names of tensors, for their pointers and strides together, and the C++ of sizes."""
    if isinstance(value, Argument):
        return [_OUTPUTS if value.is_output else value.name]
    if not isinstance(value, Number):
        return []
    owners = [tensors[name] for name in sorted({name for name, _ in value.strides} & {*tensors})]
    if owners:
        return [
            name for t in owners for name in ([_OUTPUTS, t.width()] if t.is_output else [t.name])
        ]
    # A count of rows matters only where it is also the width of a matrix.
    widths = [t.width() for t in tensors.values() if isinstance(t.ndim, Number) or t.ndim > 1]
    return [code_of(value)] if not value.is_count or code_of(value) in widths else None


def _describe(param: Any, value: Any, tensors: dict[str, Argument]) -> _Parameter:
    is_pointer = not isinstance(value, Number | int)
    aligns = not (param.do_not_specialize or param.do_not_specialize_on_alignment)
    may_be_one = not (param.do_not_specialize or param.annotation_type)
    known = is_multiple_of_16(value.data_ptr() if is_pointer else value)
    depends_on = (
        None if not aligns or known is False else [] if known else _depends_on(value, tensors)
    )
    if not isinstance(value, Number):
        return _Parameter(depends_on, is_one=not is_pointer and may_be_one and value == 1)
    strides = [
        (tensor.name, axis)
        for tensor in tensors.values()
        for axis, stride in tensor.seen_strides.items()
        if stride.name == value.name
    ]
    return _Parameter(
        depends_on,
        stride_of=next(iter(strides), None),
        size=None if value.strides else code_of(value),
        may_be_one=may_be_one and not known,
        may_be_wide=not param.annotation_type,
    )


def _subsets(items: list[str]) -> Iterator[set[str]]:
    for count in range(len(items) + 1):
        yield from map(set, itertools.combinations(items, count))


def _strides_that_may_be_one(
    parameters: list[_Parameter], tensors: dict[str, Argument]
) -> set[tuple[str, int]]:
    strides = {each.stride_of for each in parameters if each.stride_of}
    # Where the function has found another axis to be the innermost, the last one is not.
    for tensor in tensors.values():
        for axis, stride in tensor.seen_strides.items():
            if axis != -1 and current().facts.range_of(stride.name) == (1, 1):
                strides.discard((tensor.name, -1))
    return strides


def forms_for(passed: list[tuple[Any, Any]]) -> list[tuple[Assumed, ...]]:
    """For a kernel's pointers and integers, each with its parameter. A call takes the first whose
    assumptions hold."""
    tensors = {value.name: value for _, value in passed if isinstance(value, Argument)}
    inputs = [name for name, tensor in tensors.items() if not tensor.is_output]
    parameters = [_describe(param, value, tensors) for param, value in passed]
    strides = _strides_that_may_be_one(parameters, tensors)
    innermost = {(name, axis) for name, axis in strides if axis == -1}

    def form(
        odd: Set[str] = frozenset(), ones: Set[Any] = innermost, wide: bool = False
    ) -> tuple[Assumed, ...]:
        """`odd` is what is not aligned, and `ones` are the strides and sizes that are 1."""
        return tuple(
            Assumed(one=True, optional=each.size is not None)
            if each.is_one or (each.may_be_one and not ones.isdisjoint({each.stride_of, each.size}))
            else Assumed(
                each.depends_on is not None
                and each.stride_of not in ones
                and odd.isdisjoint(each.depends_on),
                wide=wide and each.may_be_wide,
                optional=wide and each.may_be_wide,
            )
            for each in parameters
        )

    # A size of 1 is folded into the arithmetic around it, which can change how that rounds.
    sizes = list(dict.fromkeys(each.size for each in parameters if each.size and each.may_be_one))
    counts = [code_of(value) for _, value in passed if isinstance(value, Number) and value.is_count]
    forms = [
        form(
            {*some, *(name for name in inputs if tensors[name].width() in some)},
            {*innermost, *some},
        )
        for some in [sizes, counts, *([size] for size in sizes)]
        if some
    ]
    turnable = [name for name in inputs if {(name, -1), (name, -2)} <= strides]
    for turned in _subsets(turnable[:_MOST_TRANSPOSED]):
        forms.append(form(ones={(name, -2 if name in turned else -1) for name, _ in innermost}))
    everything = list(dict.fromkeys(name for each in parameters for name in each.depends_on or []))
    questions = sorted((each for each in everything if each != _OUTPUTS), key=tensors.__contains__)
    asked, rest = questions[:_MOST_QUESTIONS], questions[_MOST_QUESTIONS:]
    forms += [form(odd | {*rest} if odd & {*asked[-1:]} else odd) for odd in _subsets(asked)]
    forms += [form({_OUTPUTS}), form({*everything}, set())]
    forms += [form(wide=True), form({*inputs}, wide=True), form({*everything}, set(), wide=True)]
    return list(dict.fromkeys(forms))
