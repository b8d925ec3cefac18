"""Streams, graphs and ranks, on a real GPU."""

import sys

import pytest

import archload
from archload import ops
from support import HERE, REVERSE_SOURCE, run, seen_by

SLOW_CYCLES = 200_000_000


def test_an_op_waits_for_earlier_work_on_a_side_stream(cuda_torch, probe):
    torch = cuda_torch
    x, weight = torch.zeros(64, 4096, device="cuda"), torch.ones(4096, device="cuda")
    out = ops.rmsnorm(x, weight)
    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda._sleep(SLOW_CYCLES)
        x.fill_(3)
        ops.rmsnorm(x, weight, out=out)
        probe.observe(x)
    torch.cuda.synchronize()
    assert seen_by(probe).stream == side.cuda_stream
    torch.testing.assert_close(out, torch.ones_like(x))


def test_a_named_stream_owns_the_scratch(cuda_torch, probe):
    torch = cuda_torch
    side = torch.cuda.Stream()
    probe.observe.on(stream=side)(torch.zeros(1, device="cuda"), scratch=1 << 20)
    seen = seen_by(probe)
    owners = [
        segment["stream"]
        for segment in torch.cuda.memory_snapshot()
        if 0 <= seen.scratch - segment["address"] < segment["total_size"]
    ]
    assert [seen.stream] == owners == [side.cuda_stream]


def test_an_input_outlives_the_work_on_a_named_stream(cuda_torch, cupy):
    torch, weight = cuda_torch, cuda_torch.ones(4096, device="cuda")
    side = torch.cuda.Stream()
    for full in (
        lambda value: torch.full((64, 4096), value, device="cuda"),
        lambda value: cupy.full((64, 4096), value, "float32"),
    ):
        for op in ops.plugin.rmsnorm, ops.plugin.rmsnorm.tracked(False):
            op.on(stream=side)(None, x := full(2.0), weight)  # so that nothing below has to wait
            del x
            x, out = full(3.0), full(0.0)
            torch.cuda.synchronize()
            with torch.cuda.stream(side):
                torch.cuda._sleep(SLOW_CYCLES)
            op.on(stream=side)(out, x, weight)
            del x
            others = [full(-3.0) for _ in range(3)]
            torch.cuda.synchronize()
            assert (float(out.min()), float(others[0].max())) == pytest.approx((1, -3))


def test_a_graph_captures_ops_and_their_scratch(cuda_torch):
    torch = cuda_torch
    reverse = archload.open("reverse", sources=REVERSE_SOURCE)
    registered = archload.torch.register("common_ops")
    x, weight = torch.zeros(1, 512, device="cuda"), torch.randn(512, device="cuda")
    reverse.load(x.device)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        normed = ops.rmsnorm(x, weight)
        reverse.reverse(normed)
        registered.silu_and_mul(out := torch.empty(1, 256, device="cuda"), normed)
    for _ in range(2):
        x.normal_()
        graph.replay()
        gate, up = torch.nn.functional.rms_norm(x, [512], weight, 1e-6).flip(1).chunk(2, 1)
        torch.testing.assert_close(out, torch.nn.functional.silu(gate) * up)


def test_cupy_gives_its_stream_and_its_memory(cupy, probe):
    pool, side = cupy.cuda.MemoryPool(), cupy.cuda.Stream(non_blocking=True)
    x = cupy.zeros(8)[2:]
    assert probe.available(x.device)
    for op, context in (probe.observe, side), (probe.observe.on(stream=side), cupy.cuda.Stream()):
        with context, cupy.cuda.using_allocator(pool.malloc):
            op(x, scratch=1 << 20)
        seen = seen_by(probe)
        assert (seen.device_type, seen.stream, seen.data) == (2, side.ptr, x.data.ptr)
        assert (pool.total_bytes(), pool.used_bytes()) == (1 << 20, 0)


def test_cupy_captures_a_graph(cupy):
    x, weight, out = (cupy.zeros(shape, "float32") for shape in [(4, 64), 64, (4, 64)])
    ops.plugin.load(x.device)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        ops.gemma_rmsnorm(x, weight, out=out)
        graph = stream.end_capture()
        x.set(x.get() + 3)
        graph.launch()
        assert out.get() == pytest.approx(1)


def test_frameworks_mix_in_one_call(cuda_torch, cupy):
    weight = cupy.array([1, 2, 3, 4], "float32")
    out = ops.rmsnorm(cuda_torch.ones(1, 4, device="cuda"), weight)
    assert out[0].tolist() == pytest.approx([1, 2, 3, 4], rel=1e-5)
    with pytest.raises(archload.InvalidArgumentError, match="'weight' is on cpu"):
        ops.rmsnorm(out, weight.get())


def test_ranks_under_torchrun_share_one_cold_build(device, tmp_path):
    ranks = 4 if device == "cuda" else 2
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    run(sys.executable, *launcher, *meeting, HERE / "rank.py", device, tmp_path, timeout=300)
    logs = [(tmp_path / f"{rank}.log").read_text() for rank in range(ranks)]
    assert sum(line.startswith("building reverse") for line in "".join(logs).splitlines()) == 1
    assert len({log.splitlines()[-1] for log in logs}) == 1
    assert logs[0].splitlines()[-1] == "[2.0, 1.0, 0.0]"
