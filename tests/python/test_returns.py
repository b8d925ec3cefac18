"""Ops that return things and take lists and dtypes, with NumPy."""

import inspect
import pickle
import pydoc
import sys

import numpy as np
import pytest

import archload
import producers


@pytest.fixture
def x():
    return np.array([[1, -2], [3, -4], [5, -6]], np.float32)


def test_outputs_that_are_left_out_are_returned(returning, x):
    squares = returning.product(x, x)
    assert (type(squares), squares.dtype) == (np.ndarray, np.float32)
    assert squares.tolist() == (x * x).tolist()
    assert (
        returning.op("negate")(None, x).tolist() == returning.negate(x=x).tolist() == (-x).tolist()
    )
    sums, total = returning.pair_sums(x)
    assert (sums.tolist(), total) == ([[-1], [-1], [-1]], None)
    assert returning.pair_sums(x, with_total=True)[1] == -3
    assert returning.positives(x).tolist() == [[0], [2], [4]]
    assert returning.positives(-abs(x)).shape == (0, 1)
    assert sys.getrefcount(squares) == 2


def test_an_output_that_is_passed_is_checked_and_returned(returning, x):
    out = np.zeros_like(x)
    assert returning.product(x, x, out=out) is returning.product(x, x, 2, out) is out
    assert out.tolist() == (2 * x * x).tolist()
    with pytest.raises(
        archload.InvalidArgumentError,
        match=r"product: 'out' must be float32\[3, 2\], not float32\[2, 2\]",
    ):
        returning.product(x, x, out=out[1:])


def test_scalars_are_returned_after_the_outputs(returning, x):
    assert (returning.count(x), returning.is_matrix(x)) == (6, True)
    assert type(returning.is_matrix(x)) is bool
    rest, first = returning.first(x)
    assert (rest.tolist(), first) == ([-2, 3, -4, 5, -6], 1.0)


@pytest.mark.parametrize("dtype", [np.float64, np.dtype("f8"), float])
def test_lists_and_dtypes(returning, x, dtype):
    made = returning.full(x, (np.int8(1), 2), 7, dtype)
    assert (made.tolist(), made.dtype) == ([[7, 7]], np.float64)
    assert (returning.full(x).shape, returning.full(x, []).shape) == ((2, 3), ())
    rows = list(x)
    assert returning.scale_each(rows, [2, 0.5, -1]) is None
    assert returning.stack(rows).tolist() == x.tolist() == [[2, -4], [1.5, -2], [-5, 6]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": [1.5]}, r"'shape' must be int\[\], not float\[\]"),
        ({"shape": [1, "2"]}, "'shape' cannot be passed: str is not"),
        ({"shape": [[1]]}, "'shape' cannot be passed: list is not"),
        ({"shape": [-1]}, r"'\*shape' gives the negative size -1"),
        ({"shape": 3}, r"'shape' must be int\[\], not int"),
        ({"dtype": np.dtype("U3")}, "'dtype' cannot be passed: ops cannot take the dtype"),
        ({"dtype": "float33"}, "'dtype' is 'float33', which names no dtype"),
        ({"value": np.float32}, "'value' must be float, not dtype"),
    ],
)
def test_a_wrong_list_or_dtype_is_named(returning, x, arguments, message):
    with pytest.raises(archload.InvalidArgumentError, match=f"^returning_ops.full: {message}"):
        returning.full(x, **arguments)


def test_a_wrong_item_is_named_before_anything_is_written(returning, x):
    before = x.tolist()
    with pytest.raises(archload.InvalidArgumentError, match=r"'tensors' .* item 1 is not a tensor"):
        returning.scale_each([x, None], [2, 2])
    with pytest.raises(archload.InvalidArgumentError, match=r"'tensors\[1\]' is read-only"):
        returning.scale_each([x, np.frombuffer(bytes(8))], [2, 2])
    assert x.tolist() == before


def test_a_framework_that_cannot_allocate_is_named(returning, x):
    immutable = type("Array", (producers.Plain,), {"__module__": "tensorflow.python"})()
    with pytest.raises(
        archload.InvalidArgumentError, match=r"allocate 'out'.* can never be written"
    ):
        returning.product(immutable, immutable)
    with pytest.raises(archload.InvalidArgumentError, match=r"'out'.* Pass the output"):
        returning.product(producers.Plain(), producers.Plain())
    with pytest.raises(archload.OutOfMemoryError, match="could not allocate 'out'"):
        returning.full(x, [2**58])


def test_help_shows_the_signature_and_the_doc(returning):
    shown = pydoc.render_doc(returning.product, renderer=pydoc.plaintext)
    assert "product(a: Tensor, b: Tensor, scale: float = 1.0, out: Tensor = None) -> out" in shown
    assert "Element by element: nothing is broadcast." in shown
    assert "Returns out: a.dtype[*a.shape]" in shown
    assert (
        str(inspect.signature(returning.pair_sums))
        == "(x, *, with_total=False, sums=None, total=None)"
    )
    assert archload.Op.__doc__.startswith("An op of a plugin")


def test_a_returning_op_survives_pickling(returning, x):
    assert pickle.loads(pickle.dumps(returning.product))(x, x).tolist() == (x * x).tolist()
