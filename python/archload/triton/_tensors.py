"""Stand-ins for a call's tensors, with the words that PyTorch has for sizes and strides."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import triton.language as tl

from .. import _core, _imported, _sizes
from ._numbers import Number, code_of, is_known, plain
from ._trace import BuildError, Decline, current

_MOST_DIMENSIONS = 6
_TRITON_NAMES = {
    "bool": "int1",
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
    "bfloat16": "bf16",
    "float16": "fp16",
    "float32": "fp32",
    "float64": "fp64",
}
_LONG_NAMES = {short: long for long, short in _TRITON_NAMES.items()} | _core.dtype_names
SYMBOLS = _sizes.Symbols(min, max, unknown=lambda: None)


class DType(tl.dtype):  # type: ignore[misc]
    """Triton's dtype, which also equals PyTorch's."""

    def __init__(self, long_name: str) -> None:
        super().__init__(_TRITON_NAMES[long_name])
        self.long_name = long_name
        self.is_floating_point = self.is_floating()
        self.in_signature = "u1" if long_name == "bool" else self.name.replace("uint", "u")
        self.in_signature = self.in_signature.replace("int", "i")

    def __eq__(self, other: object) -> bool:
        return str(other) in (self.name, f"torch.{self.long_name}")

    def __hash__(self) -> int:
        return hash(tl.dtype(self.name))


def dtype_of(named: Any) -> DType:
    """For archload's names, and the dtypes of Triton and PyTorch."""
    name = str(named).removeprefix("torch.")
    name = _LONG_NAMES.get(name, name)
    if name not in _TRITON_NAMES:
        raise BuildError(f"'{named}' is no dtype of Triton's. They are {', '.join(_TRITON_NAMES)}")
    return DType(name)


class Real:
    """PyTorch's tensor with Triton's dtype, so that a function sees what it does in a build."""

    def __init__(self, tensor: Any) -> None:
        self._tensor, self.dtype = tensor, dtype_of(tensor.dtype)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tensor, name)


class _Common:
    dtype: DType
    name: str
    ndim: Any
    shape: Any
    is_written: bool
    is_cuda = True

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` answers an author as it would in a real call."""
        return getattr(_imported.torch, "Tensor", type(self))

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def dim(self) -> Any:
        return self.ndim

    def element_size(self) -> int:
        return max(int(self.dtype.itemsize), 1)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"a tensor has no '{name}' here, only shape, size, stride, ndim, numel, dtype, "
            "element_size, data_ptr, is_contiguous and zero_"
        )

    def require_layout(self, given: list[Any]) -> None:
        """Declines unless the kernel can know where its elements are, from those numbers."""

    def zero_(self) -> None:
        if not self.is_written:
            raise BuildError(f"'{self.name}' is cleared, so name it in `writes`")
        self.require_layout([])
        count = code_of(self.numel() * self.element_size())
        current().record(f"pass.zero({code_of(self.data_ptr())}, {count});")


class Scratch(_Common):
    name = "scratch"
    is_written = True

    def __init__(self, shape: list[Any], dtype: DType) -> None:
        self.shape, self.ndim, self.dtype = tuple(shape), len(shape), dtype
        # The comment tells two of one size apart.
        count = sum("scratch" in name for name in current().facts.defined)
        code = f"pass.scratch({code_of(self.numel() * self.element_size())}) /* {count} */"
        current().facts.defined.add(f"scratch {count}")
        self._address = Number.define(code, int, self.name)

    def numel(self) -> Any:
        return _product(self.shape)

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(_product(self.shape[each + 1 :]) for each in range(self.ndim))
        return strides if axis is None else strides[axis]

    def data_ptr(self) -> Number:
        return self._address

    def is_contiguous(self) -> bool:
        return True


def _product(sizes: Sequence[Any]) -> Any:
    return math.prod(sizes[1:], start=sizes[0]) if sizes else 1


class Argument(_Common):
    def __init__(self, name: str, code: str, is_written: bool) -> None:
        self.name, self.code, self.is_written = name, code, is_written
        self.is_output = False
        self.shape = Shape(self)
        self.seen_strides: dict[int, Number] = {}
        self._last_sizes: list[Any] = []

    def declare_output(self, trees: list[_sizes.Tree], values: list[Any]) -> None:
        """The host has checked its shape, so its sizes are those of the inputs."""
        self.is_output, self._values = True, values
        several = [isinstance(tree, list) and tree[0] == "axes" for tree in trees]
        if several == [True] and trees[0][2] == 0 and trees[0][3] > _MOST_DIMENSIONS:
            values[trees[0][1][1]].shape.join(self.shape)
        elif any(several):
            self._last_sizes = trees[len(trees) - several[::-1].index(True) :]
        else:
            self._last_sizes = trees
            current().facts.narrow(self._name_of("ndim()"), len(trees), len(trees))

    def _of_shape(self, member: str) -> str:
        return f"{current().facts.first_of(self.code)}.{member}"

    def _name_of(self, member: str) -> str:
        return current().name_of(self._of_shape(member))

    def _from_the_end(self, axis: int) -> int:
        """Where the number of dimensions is known."""
        least, most = current().facts.range_of(self._name_of("ndim()"))
        return axis - int(least) if least == most and 0 <= axis < least else axis

    @property
    def ndim(self) -> Any:
        return plain(Number.define(self._of_shape("ndim()"), int, f"'{self.name}'", is_count=True))

    def size_at(self, axis: int) -> Any:
        axis = self._from_the_end(axis)
        if -len(self._last_sizes) <= axis < 0:
            return _sizes.evaluate(self._last_sizes[axis], self._values, SYMBOLS)
        code = self._of_shape(f"size({axis})")
        return Number.define(code, int, f"'{self.name}'", is_count=axis < -1)

    def width(self) -> str:
        """Names the size of the last axis, whether or not it has one."""
        if self._last_sizes:
            return code_of(plain(self.size_at(-1)))
        return current().facts.first_of(self._name_of("size(-1)"))

    def numel(self) -> Any:
        return Number.define(self._of_shape("numel()"), int, f"'{self.name}'")

    def stride(self, axis: int | None = None) -> Any:
        if axis is None:
            return tuple(self.stride(each) for each in range(len(self.shape)))
        axis = self._from_the_end(axis)
        if axis >= 0 and isinstance(self.ndim, Number):
            raise BuildError(
                f"whether stride({axis}) is the last of '{self.name}' is not known here. Count "
                f"from the end, as in stride(-2), or first assert {self.name}.ndim"
            )
        code, own = f"{self.code}.stride({axis})", frozenset([(self.name, axis)])
        self.seen_strides[axis] = Number.define(code, int, f"a stride of '{self.name}'", own)
        return self.seen_strides[axis]

    def data_ptr(self) -> Number:
        return Number.define(f"address({self.code})", int, f"'{self.name}'")

    def is_contiguous(self) -> bool:
        return current().ask(f"is_packed({self.code}, {{}})")

    def require_layout(self, given: list[Any]) -> None:
        numbers = [each for each in given if isinstance(each, Number)]
        told = [
            str(axis)
            for axis, stride in self.seen_strides.items()
            if any((self.name, axis) in each.strides for each in numbers)
            or code_of(stride) in map(code_of, numbers)
            or is_known(plain(stride), int)
        ]
        if not current().ask(f"is_packed({self.code}, {{{', '.join(told)}}})"):
            but = f", but for the strides of its axes {', '.join(told)}" if told else ""
            raise Decline(
                f"'{self.name}' must be contiguous{but}. To take others, give the kernel its "
                "strides"
            )


class Shape:
    def __init__(self, tensor: Argument) -> None:
        self._tensor = tensor

    def __len__(self) -> int:
        for count in range(_MOST_DIMENSIONS + 1):
            if self._tensor.ndim == count:
                return count
        raise Decline(f"'{self._tensor.name}' has more than {_MOST_DIMENSIONS} dimensions")

    def __iter__(self) -> Iterator[Any]:
        return iter([self._tensor.size_at(axis) for axis in range(len(self))])

    def __getitem__(self, axis: int | slice) -> Any:
        return tuple(self)[axis] if isinstance(axis, slice) else self._tensor.size_at(axis)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Shape):
            is_sequence = isinstance(other, Sequence)
            return is_sequence and self._tensor.ndim == len(other) and [*self] == [*other]  # type: ignore[arg-type,misc]
        answer = current().ask(f"same_shape({self._tensor.code}, {other._tensor.code})")
        if answer:
            self.join(other)
        return answer

    def __repr__(self) -> str:
        return f"{self._tensor.name}.shape"

    def join(self, other: Shape) -> None:
        facts, first, second = current().facts, self._tensor, other._tensor
        for member in ["ndim()", "numel()", *(f"size({-1 - i})" for i in range(_MOST_DIMENSIONS))]:
            # The C++ can use only what it has computed by now.
            names = first._name_of(member), second._name_of(member)
            facts.join(*sorted(names, key=lambda name: facts.first_of(name) not in facts.defined))
        facts.join(first.code, second.code)
