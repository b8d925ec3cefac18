"""How Python values reach an op."""

import enum
import inspect
import sys
import threading
import time

import numpy as np
import pytest

import archload
import producers
from support import run_python, seen_by


def echoed(probe, *args, **kwargs):
    out = np.zeros(5)
    assert probe.echo(out, *args, **kwargs) is None
    return out.tolist()


def test_defaults_come_from_the_schema(probe):
    assert echoed(probe, 3) == [3, 0.5, 1, 5, -1]


def test_keywords_come_in_any_order(probe):
    assert echoed(probe, maybe=7, text="é", flag=False, count=-2, factor=4) == [-2, 4, 0, 2, 7]


def test_numpy_scalars_and_enums_are_numbers(probe):
    nine = enum.IntEnum("Number", {"NINE": 9}).NINE
    values = np.int32(3), np.float32(0.25), np.False_, np.str_("abc"), nine
    assert echoed(probe, *values) == [3, 0.25, 0, 3, 9]
    as_in_the_newest_numpy = type("Exporting", (np.int32,), {"__dlpack__": None})
    assert echoed(probe, as_in_the_newest_numpy(3), *values[1:])[0] == 3


def test_an_op_describes_itself(probe):
    assert probe.observe.schema == "observe(Tensor input, Tensor!? out=None, int scratch=0)"
    assert str(inspect.signature(probe.observe)) == "(input, out=None, scratch=0) -> None"
    assert {"observe", "echo", "available"} <= set(dir(probe))


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, "'count' is missing"),
        ((1.5,), {}, "'count' must be int, not float"),
        ((None,), {}, "'count' must be int, not None"),
        ((2**63,), {}, "'count' cannot be passed: it does not fit in 64 bits"),
        (([1],), {}, r"'count' must be int, not int\[\]"),
        (({1},), {}, "'count' cannot be passed: set is not a kind of tensor"),
        ((1,), {"factor": np.complex64(1j)}, "'factor' cannot be passed: complex64"),
        ((1,), {"text": "a\0b"}, "'text' cannot be passed: it holds a NUL"),
        ((1,), {"text": "\ud800"}, "'text' cannot be passed: .*surrogate"),
        ((1,), {"count": 2}, "'count' is given twice"),
        ((1,), {"colour": 2}, "has no argument .colour."),
        ((1,) * 6, {}, "takes at most 6 arguments"),
        ((1,) * 100, {}, "takes at most 6 arguments"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_is_written(probe, args, kwargs, message):
    out = np.zeros(5)
    with pytest.raises(archload.InvalidArgumentError, match=f"^probe.echo: {message}"):
        probe.echo(out, *args, **kwargs)
    assert not out.any()


def test_a_tensor_that_cannot_be_exported_is_named(probe):
    with pytest.raises(archload.InvalidArgumentError, match="'input' cannot be passed") as caught:
        probe.observe(np.array(["text"]))
    assert isinstance(caught.value.__cause__, BufferError)


def test_a_failing_op_raises(probe):
    with pytest.raises(archload.OpFailedError, match=r"^probe\.explode: as asked$"):
        probe.explode(np.zeros(1))


def test_a_view_is_passed_without_a_copy(probe):
    view = np.zeros((4, 8))[1:, ::2]
    probe.observe(view)
    assert seen_by(probe).data == view.ctypes.data


def test_calls_keep_no_reference(probe):
    array = np.zeros(3)
    before = sys.getrefcount(array)
    probe.observe(array, out=array)
    with pytest.raises(archload.OpFailedError):
        probe.explode(array)
    assert sys.getrefcount(array) == before


def test_a_read_only_array_is_read_but_never_written(probe):
    frozen = np.frombuffer(bytes(40))
    probe.observe(frozen)
    assert seen_by(probe).data == frozen.ctypes.data
    with pytest.raises(archload.InvalidArgumentError, match="'out' is read-only"):
        probe.echo(frozen, 1)
    with pytest.raises(archload.InvalidArgumentError, match="'out' cannot be passed"):
        probe.echo(producers.Unversioned(frozen), 1)
    assert not frozen.any()


@pytest.mark.parametrize("kind", [producers.Plain, producers.Exchanged])
@pytest.mark.parametrize("flags", [1, 2], ids=["read-only", "copied"])
def test_flagged_exports_are_never_written(probe, kind, flags):
    probe.observe(kind(flags=flags), out=kind())
    with pytest.raises(archload.InvalidArgumentError, match="'out' is read-only"):
        probe.observe(kind(), out=kind(flags=flags))


def test_an_immutable_frameworks_arrays_are_never_written(probe):
    array = type("Array", (producers.Plain,), {"__module__": "tensorflow.python"})()
    probe.observe(array)
    with pytest.raises(archload.InvalidArgumentError, match="'out' is read-only"):
        probe.observe(array, out=array)


def test_a_producer_from_before_dlpack_1_works(probe):
    out = np.zeros(5)
    probe.echo(producers.Unversioned(out), 8)
    assert out[0] == 8


def test_a_producer_that_returns_no_capsule_is_named(probe):
    broken = type("Broken", (), {"__dlpack__": lambda self, **options: 42})()
    with pytest.raises(archload.InvalidArgumentError, match=r"'input' .* DLPack capsule"):
        probe.observe(broken)


def test_the_exchange_api_gives_scratch_and_gets_everything_back(probe):
    before = len(producers.live_exports)
    vector = producers.Exchanged()
    probe.observe(vector, scratch=64)
    seen = seen_by(probe)
    assert seen.data == vector.array.ctypes.data
    assert (seen.scratch, seen.scratch_bytes) == (producers.allocations[-1].array.ctypes.data, 64)
    assert len(producers.live_exports) == before


def test_numpy_gets_scratch_or_a_memory_error(probe):
    probe.observe(np.zeros(1), scratch=1000)
    assert seen_by(probe).scratch != 0
    with pytest.raises(MemoryError, match=r"probe\.observe: could not get"):
        probe.observe(np.zeros(1), scratch=2**62)


def test_an_op_without_tensors_needs_a_device(probe):
    with pytest.raises(archload.InvalidArgumentError, match="Name the device"):
        probe.tick()
    probe.tick.on("cpu", stream=77)()
    assert (seen_by(probe).device_type, seen_by(probe).stream) == (1, 77)


@pytest.mark.parametrize("stream", ["default", -1, True])
def test_a_wrong_stream_is_named(probe, stream):
    with pytest.raises(archload.InvalidArgumentError, match="neither a CUDA stream"):
        probe.tick.on(stream=stream)


def test_gpu_tensors_give_the_device_and_the_stream(probe_root, two_fake_gpus):
    code = """
        import numpy, pytest
        from producers import Exchanged, Plain
        from support import seen_by
        probe = archload.open("probe")

        follower = Plain((2, 1))
        probe.observe(Exchanged((2, 1)), follower)
        assert (seen_by(probe).device_index, seen_by(probe).stream) == (1, 1001)
        assert follower.asked_for_stream == 1001

        probe.observe(follower)
        assert (seen_by(probe).stream, follower.asked_for_stream) == (0, None)
        probe.observe.on(stream=5)(follower)
        assert (seen_by(probe).stream, follower.asked_for_stream) == (5, 5)
        probe.observe.on("cuda:0")(numpy.zeros(1), Exchanged((2, 1)))
        assert (seen_by(probe).device_index, seen_by(probe).stream) == (0, 1000)

        with pytest.raises(archload.InvalidArgumentError, match="'out' is on cuda:0"):
            probe.observe(numpy.zeros(1), Exchanged((2, 0)))
        with pytest.raises(archload.OutOfMemoryError, match="offers no allocator"):
            probe.observe(follower, scratch=8)
    """
    run_python(code, ARCHLOAD_PATH=probe_root, **two_fake_gpus)


def test_an_op_does_not_hold_the_gil(probe):
    flags = np.zeros(2, np.int32)

    def answer():
        while not flags[0]:
            time.sleep(0.001)
        flags[1] = 1

    threading.Thread(target=answer, daemon=True).start()
    probe.meet(flags)
    assert flags.all()


@pytest.mark.parametrize("allocating", ["pass", "time.sleep(0.001)"])
def test_exit_is_clean_while_daemon_threads_call_ops(probe_root, allocating):
    code = f"""
        import threading, time, numpy
        from archload._framework import Framework
        def allocate(self, size): {allocating}
        Framework.allocate_on_cpu = allocate
        probe, array = archload.open("probe"), numpy.zeros(1)
        def call():
            while True:
                probe.observe(array, scratch=8)
        for _ in range(4):
            threading.Thread(target=call, daemon=True).start()
        time.sleep(0.1)
    """
    assert run_python(code, ARCHLOAD_PATH=probe_root).stderr == ""
