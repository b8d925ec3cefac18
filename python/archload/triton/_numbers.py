"""Numbers that are known only when an op is called."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import triton.language as tl

from ._trace import BuildError, current

_CPP_TYPES = {int: "int64_t", float: "double", bool: "int64_t"}
_OF_INTEGERS = {
    "add": "add({}, {})",
    "sub": "sub({}, {})",
    "mul": "mul({}, {})",
    "floordiv": "floordiv({}, {})",
    "mod": "mod({}, {})",
    "lshift": "lshift({}, {})",
    "rshift": "rshift({}, {})",
    "and_": "{} & {}",
    "or_": "{} | {}",
    "xor": "{} ^ {}",
}
_OF_FLOATS = {
    "add": "1. * {} + {}",
    "sub": "1. * {} - {}",
    "mul": "1. * {} * {}",
    "truediv": "1. * {} / {}",
    "pow": "__builtin_pow({}, {})",
}


def is_known(value: Any, kind: type) -> bool:
    """Whether it is a real number of that kind. `isinstance` takes a stand-in for one too."""
    return issubclass(type(value), kind)


def plain(value: Any) -> Any:
    """The value itself if it is known by now, and else the stand-in."""
    if isinstance(value, tl.constexpr):
        value = value.value
    if isinstance(value, Number) and value.kind is int:
        least, most = current().facts.range_of(value.name)
        return int(least) if least == most else value
    return value


def code_of(value: Any) -> str:
    if isinstance(value, Number):
        return current().facts.first_of(value.name)
    if is_known(value, float):
        special = {"inf": "__builtin_inf()", "-inf": "-__builtin_inf()", "nan": '__builtin_nan("")'}
        return special.get(repr(value), f"({value.hex()})")
    if not -(2**63) < value < 2**63:
        raise BuildError(f"{value} does not fit 64 bits")
    return f"({int(value)}L)"


def kind_of(value: Any) -> type:
    return value.kind if isinstance(value, Number) else type(value)


def _arithmetic(name: str, reflected: bool = False) -> Callable[[Number, Any], Any]:
    def apply(self: Number, other: Any) -> Any:
        a, b = (plain(other), plain(self)) if reflected else (plain(self), plain(other))
        unknown = [each for each in (a, b) if isinstance(each, Number)]
        kinds = {kind_of(a), kind_of(b)}
        if not unknown:
            return getattr(operator, name)(a, b)
        if name == "pow" and float not in kinds and is_known(b, int) and b >= 0:
            return math.prod([a] * b)
        is_float = float in kinds or name == "truediv"
        pattern = (_OF_FLOATS if is_float else _OF_INTEGERS).get(name)
        if pattern is None or not kinds <= set(_CPP_TYPES):
            return NotImplemented
        result = Number.define(
            pattern.format(code_of(a), code_of(b)),
            float if is_float else int,
            " and ".join(dict.fromkeys(part for n in unknown for part in n.origin.split(" and "))),
            frozenset().union(*(each.strides for each in unknown)),
            all(each.is_count for each in unknown) or ("div" in name and b is unknown[-1]),
        )
        return plain(result)

    return apply


def _rounding(function: str) -> Callable[[Number], Any]:
    def apply(self: Number) -> Any:
        if self.kind is not float:
            return self
        code = f"whole(__builtin_{function}({self.name}))"
        return Number.define(code, int, self.origin, self.strides, self.is_count)

    return apply


def _at_most(a: Any, b: Any) -> bool:
    a, b = plain(a), plain(b)
    if not isinstance(a, Number) and not isinstance(b, Number):
        return bool(a <= b)
    path = current()
    if kind_of(a) is int and isinstance(a, Number) and is_known(b, int):
        least, most = path.facts.range_of(a.name)
        answer = most <= b or (least <= b and path.ask(f"{code_of(a)} <= {code_of(b)}"))
        path.facts.narrow(a.name, *((-math.inf, b) if answer else (b + 1, math.inf)))
        return answer
    if kind_of(b) is int and is_known(a, int):
        return not _at_most(b, a - 1)
    return path.ask(f"{code_of(a)} <= {code_of(b)}")


def _equal(a: Any, b: Any) -> bool:
    a, b = sorted([plain(a), plain(b)], key=lambda each: not isinstance(each, Number))
    if not isinstance(a, Number):
        return bool(a == b)
    if kind_of(b) not in _CPP_TYPES:
        return False
    path = current()
    if {a.kind, kind_of(b)} != {int}:
        return path.ask(f"{code_of(a)} == {code_of(b)}")
    if isinstance(b, Number):
        answer = code_of(a) == code_of(b) or path.ask(f"{code_of(a)} == {code_of(b)}")
        if answer:
            path.facts.join(a.name, b.name)
        return answer
    least, most = path.facts.range_of(a.name)
    answer = least <= b <= most and path.ask(f"{code_of(a)} == {code_of(b)}")
    if answer:
        path.facts.narrow(a.name, b, b)
    elif b in (least, most):
        path.facts.narrow(a.name, least + (b == least), most - (b == most))
    return answer


@dataclass(eq=False, repr=False)
class Number:
    """Comparing one gives a real bool, and so makes a branch."""

    name: str
    kind: type
    origin: str
    """The arguments that it comes from, for messages."""
    strides: frozenset[tuple[str, int]] = frozenset()
    """The tensors and axes whose strides it is made of."""
    is_count: bool = False
    """Whether it counts rows or programs, and so says nothing of how memory is aligned."""

    @staticmethod
    def define(
        code: str,
        kind: type,
        origin: str,
        strides: frozenset[tuple[str, int]] = frozenset(),
        is_count: bool = False,
    ) -> Number:
        return Number(current().define(code, _CPP_TYPES[kind]), kind, origin, strides, is_count)

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", True)
    __floordiv__, __rfloordiv__ = _arithmetic("floordiv"), _arithmetic("floordiv", True)
    __truediv__, __rtruediv__ = _arithmetic("truediv"), _arithmetic("truediv", True)
    __mod__, __rmod__ = _arithmetic("mod"), _arithmetic("mod", True)
    __pow__, __rpow__ = _arithmetic("pow"), _arithmetic("pow", True)
    __lshift__, __rlshift__ = _arithmetic("lshift"), _arithmetic("lshift", True)
    __rshift__, __rrshift__ = _arithmetic("rshift"), _arithmetic("rshift", True)
    __and__ = __rand__ = _arithmetic("and_")
    __or__ = __ror__ = _arithmetic("or_")
    __xor__ = __rxor__ = _arithmetic("xor")
    __ceil__, __floor__ = _rounding("ceil"), _rounding("floor")

    def bit_length(self) -> Any:
        return Number.define(f"bit_length({code_of(self)})", int, self.origin, is_count=True)

    def __neg__(self) -> Any:
        return -1 * self

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __le__(self, other: Any) -> bool:
        return _at_most(self, other)

    def __ge__(self, other: Any) -> bool:
        return _at_most(other, self)

    # Both tests are needed for floats, since a NaN is neither less nor more.
    def __lt__(self, other: Any) -> bool:
        return not self >= other and (self.kind is kind_of(other) is int or self <= other)

    def __gt__(self, other: Any) -> bool:
        return not self <= other and (self.kind is kind_of(other) is int or self >= other)

    def __eq__(self, other: object) -> bool:
        return _equal(self, other)

    def __bool__(self) -> bool:
        return not _equal(self, 0)

    def __repr__(self) -> str:
        return self.origin

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` answers an author as it would in a real call."""
        return self.kind

    def __index__(self) -> int:
        known = plain(self)
        return int(known) if is_known(known, int) else self._refuse()

    def __hash__(self) -> int:
        return hash(self.__index__())

    def _refuse(self) -> NoReturn:
        raise BuildError(
            f"a number that comes from {self.origin} is known only when the op is called, so it "
            "can be computed with and compared, but not converted, looked up or counted to"
        )


def is_multiple_of_16(value: Any) -> bool | None:
    """As far as the tests so far tell."""
    if not isinstance(value, Number):
        return bool(value % 16 == 0)
    path = current()
    tests = [f"mod({code_of(value)}, {code_of(16 << power)})" for power in range(8)]
    if any(path.facts.range_of(path.name_of(test)) == (0, 0) for test in tests):
        return True
    return path.facts.answers.get(f"{path.name_of(tests[0])} == {code_of(0)}")
