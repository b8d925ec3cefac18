"""Plugins of Triton kernels, whose launches go to the stand-in driver."""

import ctypes as c
import json
import math
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import archload
import producers
from support import run, run_python
from triton_support import CASES, EXAMPLES, build, imported

triton = pytest.importorskip("triton")
DTYPES = {"fp16": (2, 16), "bf16": (4, 16), "fp32": (2, 32), "fp64": (2, 64)}


class Fake(producers.Exchanged):
    """A tensor on a made-up GPU, with an address and no memory. Triton's launcher takes it too."""

    def __init__(self, *shape, dtype="fp16", strides=None, at=1 << 40, gpu=0):
        self.shape, self.ndim, self.at, self.gpu = shape, len(shape), at, gpu
        self.strides = strides or tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        self.dtype = triton.language.dtype(dtype)

    def data_ptr(self):
        return self.at

    def stride(self, axis=None):
        return self.strides if axis is None else self.strides[axis]

    def export(self):
        shape, strides = ((c.c_int64 * self.ndim)(*each) for each in (self.shape, self.strides))
        kind = (*DTYPES[self.dtype.name], 1, 0)
        tensor = producers.Tensor(self.at, (2, self.gpu), self.ndim, kind, shape)
        tensor.strides = c.addressof(strides)
        shared = producers.Versioned((1, 0), None, producers._forget, 0, tensor)
        producers.live_exports[c.addressof(shared)] = shared, strides
        return c.addressof(shared)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    if "libcuda.so" in Path("/proc/self/maps").read_text():
        pytest.skip("this process has a driver already")
    folder = tmp_path_factory.mktemp("triton")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        patch.setenv("STAND_IN_GPUS", "9.0,8.0")
        patch.setenv("STAND_IN_LAUNCHES", str(folder / "launches"))
        patch.setenv("TRITON_CACHE_DIR", os.environ.get("TRITON_CACHE_DIR", str(folder / "cache")))
        for name in "libcuda.so.1", "libnvidia-ml.so.1":
            c.CDLL(f"{os.environ['ARCHLOAD_TEST_BUILD_DIR']}/tests/stand_in/{name}")
        yield folder


@pytest.fixture
def launches(folder):
    def of(op, *args, **kwargs):
        (folder / "launches").write_text("")
        op(*args, **kwargs)
        lines = (folder / "launches").read_text().splitlines()
        found = [SimpleNamespace(**json.loads(line)) for line in lines]
        for each in found:
            each.raw = [bytes.fromhex(text) for text in each.arguments]
            each.arguments = [int.from_bytes(raw, "little") for raw in each.raw]
        return found

    return of


@pytest.fixture(scope="module")
def example(folder):
    source = Path(shutil.copy(EXAMPLES / "triton_ops.py", folder))
    _, notes = build(source, "H100", folder)
    assert "matmul_kernel takes its first configuration on sm90" in notes
    return archload.open("triton_ops", roots=folder, strict=True, precise=True)


def machine_code(cubin):
    start, count, names = struct.unpack_from("<Q", cubin, 40) + struct.unpack_from("<HH", cubin, 60)
    sections = [struct.unpack_from("<I20xQQ", cubin, start + 64 * at) for at in range(count)]
    [(_, offset, size)] = [
        s for s in sections if cubin.startswith(b".text.", sections[names][1] + s[0])
    ]
    return cubin[offset : offset + size]


@pytest.fixture
def tritons_own(monkeypatch):
    """What Triton's launcher would launch on a 9.0, with an autotuner's first configuration."""
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    driver = SimpleNamespace(
        get_current_device=int, get_current_stream=int, get_current_target=lambda: target
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    compile_only, found = triton.JITFunction.run, []

    def record(function, *args, grid, warmup, **kwargs):
        kernel = compile_only(function, *args, grid=grid, warmup=True, **kwargs)
        types = kernel.src.signature.values()
        passed = [v for v, kind in zip(args, types, strict=False) if kind != "constexpr"]
        sizes = grid(kwargs) if callable(grid) else grid
        found.append((kernel, [*sizes, 1, 1][:3], [getattr(v, "at", v) for v in passed]))

    monkeypatch.setattr(triton.JITFunction, "run", record)
    module = imported(EXAMPLES / "triton_ops.py")
    del module.matmul_kernel.configs[1:]
    return lambda name, *args: getattr(module, name)(*args) or found.pop()


ODD = (1 << 40) + 2


@pytest.mark.parametrize(
    ("name", "tensors"),
    [
        ("softmax", lambda: [Fake(3, 4096, dtype="fp32"), Fake(3, 4096, dtype="fp32")]),
        ("softmax", lambda: [Fake(1, 777), Fake(1, 777)]),
        ("softmax", lambda: [Fake(5, 777, strides=(1024, 1)), Fake(5, 777)]),
        ("softmax", lambda: [Fake(5, 2048, at=ODD), Fake(5, 2048)]),
        ("softmax", lambda: [Fake(5, 2048), Fake(5, 2048, at=ODD)]),
        ("softmax", lambda: [Fake(1 << 20, 4096), Fake(1 << 20, 4096)]),
        ("softmax_backward", lambda: [Fake(5, 1024, at=ODD), Fake(5, 1024), Fake(5, 1024)]),
        ("matmul", lambda: [Fake(1, 64), Fake(64, 48), Fake(1, 48)]),
        ("matmul", lambda: [Fake(100, 64), Fake(64, 48), Fake(100, 48)]),
        ("matmul", lambda: [Fake(100, 64, at=ODD), Fake(64, 33), Fake(100, 33)]),
    ],
)
def test_a_call_launches_the_machine_code_that_triton_would(
    example, launches, tritons_own, name, tensors
):
    [ours] = launches(example.op(name), *tensors())
    kernel, grid, arguments = tritons_own(name, *tensors())
    assert machine_code(bytes.fromhex(ours.image)) == machine_code(kernel.asm["cubin"])
    assert (ours.grid, ours.arguments, ours.stream) == (grid, [*arguments, 0, 0], 1000)
    assert (ours.block[0], ours.shared) == (32 * kernel.metadata.num_warps, kernel.metadata.shared)


def test_a_stride_past_32_bits_arrives_whole_and_no_rows_launch_nothing(example, launches):
    for stride in 2**31, 2**33 + 1:
        [launch] = launches(example.softmax, Fake(2, 64, strides=(stride, 1)), Fake(2, 64))
        assert launch.arguments[2:4] == [stride, 64] and len(launch.raw[2]) == 8
    assert launches(example.softmax, Fake(0, 64), Fake(0, 64)) == []


def test_a_width_of_1_is_compiled_in_as_triton_does(example, launches):
    [launch] = launches(example.softmax, Fake(5, 1, strides=(7, 1), at=ODD), Fake(5, 1))
    assert launch.arguments == [ODD, 1 << 40, 7, 0, 0]


def test_a_driver_that_is_older_than_the_assembler_is_refused(folder, cases):
    from triton.backends.nvidia.compiler import get_ptxas

    major = int(get_ptxas(90).version.partition(".")[0])
    plugin = archload.open("triton_cases", roots=folder, strict=True)
    assert plugin.explain("sm90", f"{major}.0").chosen
    assert not plugin.explain("sm90", f"{major - 1}.8").chosen


def test_a_call_that_no_form_fits_names_the_cause(example):
    def refused(words, op, *tensors):
        with pytest.raises(archload.InvalidArgumentError, match=words):
            op(*tensors)

    double, wide, deep = Fake(2, 8, dtype="fp64"), Fake(2, 5000), Fake(2, 2, 2)
    refused("'x' is float64, .* Add it to `dtypes`", example.softmax, double, double)
    refused(
        r'BLOCK would be 8192, by .x.* Add it to constants\["BLOCK"\]', example.softmax, wide, wide
    )
    refused("dimensions for `rows, width = x.shape`", example.softmax, deep, deep)
    x, gaps = Fake(2, 8), Fake(2, 8, strides=(16, 1))
    refused("'x' must be contiguous, but for", example.softmax, Fake(2, 8, strides=(1, 2)), x)
    refused("'out' must be contiguous", example.softmax, x, gaps)
    refused("it needs grad_out.shape == out.shape", example.softmax_backward, wide, x, x)
    refused(
        "'out' is float16, and must be float32",
        example.softmax_backward,
        Fake(2, 8, dtype="fp32"),
        x,
        x,
    )
    refused("'b' must have a row for each", example.matmul, x, x, x)
    refused(
        "programs on its axis 1", example.matmul, Fake(1, 8), Fake(8, 1 << 23), Fake(1, 1 << 23)
    )


def test_the_gradient_and_the_text_are_declared(example):
    softmax = next(info for info in example.ops("cuda:0") if info.name == "softmax")
    assert (softmax.backward, softmax.doc) == ("softmax_backward", "The softmax of each row.")


def test_the_committed_table_fits_the_example():
    from archload.triton import _table

    tuner = imported(EXAMPLES / "triton_ops.py").matmul_kernel
    rows = _table.read(EXAMPLES / "triton_ops.tuning.json")["sm90"]["matmul_kernel"]
    configs = [config.all_kwargs() for config in tuner.configs]
    assert rows and all(row["config"] in configs for row in rows)


def test_what_hopper_declines_goes_to_the_portable_kernel(folder, launches):
    build(EXAMPLES / "sm90" / "linear.py", "sm90", folder)
    build(EXAMPLES / "generic" / "linear.py", "sm80,sm90", folder)

    def launch(width, plugin=archload.open("linear", roots=folder), **how):  # noqa: B008
        tensors = Fake(300, width, **how), Fake(200, width, **how), Fake(300, 200, **how)
        [only] = launches(plugin.linear, *tensors)
        return only

    quick = launch(72)
    assert (quick.kernel, quick.grid, quick.block[0]) == ("hopper_kernel", [3, 2, 1], 256)
    # The address, float16, a swizzle of 128 bytes, and each axis with its block and stride.
    assert struct.unpack("<10Q", quick.raw[0][:80]) == (1 << 40, 0, 6, 3, 72, 64, 0, 300, 128, 144)
    assert quick.arguments[1:5] == [300, 72, 72, 1]
    for slow in launch(77), launch(72, at=ODD), launch(72, dtype="bf16"):
        assert (slow.kernel, slow.arch) == ("portable_kernel", 90)
    assert launch(72, gpu=1).arch == 80
    with pytest.raises(ValueError, match="strides must be 16-byte aligned"):
        launch(77, archload.open("linear", roots=folder, strict=True))


@pytest.fixture(scope="module")
def cases(folder):
    source = Path(shutil.copy(CASES, folder))
    configs = imported(CASES).fill_kernel.configs
    rows = [
        {"sizes": {"count": count}, "others": {"x": "float32"}, "config": config.all_kwargs()}
        for count, config in zip((256, 65536), configs[1:], strict=True)
    ]
    source.with_suffix(".tuning.json").write_text(json.dumps({"sm90": {"fill_kernel": rows}}))
    variants, _ = build(source, "sm90,sm80", folder)
    assert {v["gpu"]: v["untuned"] for v in variants} == {"sm90": [], "sm80": ["fill_kernel"]}
    return archload.open("triton_cases", roots=folder)


def test_several_kernels_share_scratch(cases, launches):
    x, out = Fake(1000, dtype="fp32"), producers.Exchanged((2, 0), size=1)
    out.array[0] = 5
    first, second = launches(cases.total, x, scale=3, out=out)
    start = producers.allocations[-1].array.ctypes.data
    assert first.arguments[1] == second.arguments[0] == -(-start // 256) * 256
    assert first.arguments[2:4] == [1000, 8] and first.raw[4] == struct.pack("f", 1.5)
    assert (first.grid[0], first.attributes, second.attributes) == (132, {}, {"6": 1})
    assert out.array[0] == 0
    assert launches(cases.total, Fake(33, dtype="fp32"), out=out)[0].grid[0] == 64
    assert launches(cases.total, x, Fake(1, dtype="fp32", at=64), out=out)[0].arguments[1] == 64
    assert 'Say "héllo" 100%.' in [info.doc for info in cases.ops("cuda:0")]


def test_the_nearest_row_gives_the_configuration_unless_it_is_pruned(cases, launches):
    def step(count, gpu=0):
        return count // launches(cases.fill, Fake(count, dtype="fp32", gpu=gpu))[0].grid[0]

    assert [step(128), step(2048), step(8192), step(8192 + 64), step(8192, 1)] == [
        64,
        64,
        128,
        32,
        32,
    ]
    with pytest.raises(ValueError, match="fill_kernel has no configuration"):
        step(33)
    with pytest.raises(ValueError, match="count, from 'x', is 4294967296"):
        step(2**32)


def test_a_number_that_its_parameter_cannot_hold_is_refused(cases, launches):
    x = Fake(64, dtype="fp32")
    assert launches(cases.fill, x, 255)[0].raw[2] == b"\xff"
    for value in 256, -1:
        with pytest.raises(ValueError, match=f"value is {value}, and the kernel takes it as u8"):
            cases.fill(x, value)


def test_a_stride_is_taken_for_1_only_where_it_is(cases, launches):
    def passed(*strides):
        x, out = Fake(32, 32, dtype="fp32", strides=strides), Fake(32, 32, dtype="fp32")
        return launches(cases.copy, x, out)[0].arguments[2:-2]

    assert [passed(64, 1), passed(1, 48), passed(33, 1), passed(64, 2)] == [
        [64],
        [48],
        [33],
        [64, 2],
    ]


def test_descriptors_are_passed_as_each_gpu_takes_them(cases, launches):
    def launch(gpu):
        x, out = Fake(80, 72, dtype="bf16", gpu=gpu), Fake(64, 64, dtype="bf16", gpu=gpu)
        return launches(cases.tile, x, out)[0]

    hopper, older = launch(0), launch(1)
    assert struct.unpack_from("<3Q", hopper.raw[0])[2] == 9  # the driver's bfloat16
    assert hopper.arguments[-2] != 0 and hopper.arguments[-2] % 128 == 0
    assert older.arguments[:6] == [1 << 40, 80, 72, 72, 1, 0]


MISTAKE = """
import triton, triton.language as tl
from archload.triton import op
from triton.tools.tensor_descriptor import TensorDescriptor
@triton.jit
def kernel(x, n, B: tl.constexpr):
    tl.store(x + tl.arange(0, B), 0)

@triton.jit(do_not_specialize=["x"])
def by_descriptor(x, MAKES: tl.constexpr):
    if MAKES:
        x = tl.make_tensor_descriptor(x, [64], [1], [64])
    x.store([0], tl.zeros([64], tl.float32))

@op({})
def zero(x):
    {}
"""
FINE = "dtypes='f32', writes='x'"


@pytest.mark.parametrize(
    ("declaration", "body", "words"),
    [
        ("dtypes='f32'", "kernel[(1,)](x, 1, 8)", "writes a tensor that the op only reads"),
        (FINE, "kernel[(1,)](x, 1, x.numel())", "bad.py:17: the constant B depends on 'x'. List"),
        ("dtypes='f32'", "by_descriptor[(1,)](x, True)", "only reads"),
        (
            "dtypes='f32'",
            "by_descriptor[(1,)](TensorDescriptor(x, [64], [1], [64]), False)",
            "only reads",
        ),
        (FINE, "for _ in range(x.numel()): pass", "known only when the op is called"),
        (FINE, "kernel[(1,)](x, x.stride(0), 8)", "whether stride(0) is the last of 'x'"),
        (FINE, "n = x.numel()\n    while n: n //= 2", "too many branches"),
        (FINE, "kernel[(1,)](x.T, 1, 8)", "a tensor has no 'T' here"),
        (FINE, "kernel[(1,)](x, 1, 8, num_wraps=2)", "'num_wraps' is neither a parameter"),
        (FINE + ", backward='typo'", "pass", "there is no op 'typo'"),
    ],
)
def test_what_cannot_be_built_is_named(tmp_path, declaration, body, words):
    (tmp_path / "bad.py").write_text(MISTAKE.format(declaration, body))
    command = "build", tmp_path / "bad.py", "--gpu", "sm90", "--output", tmp_path
    done = subprocess.run(
        [sys.executable, "-m", "archload", *command], capture_output=True, text=True
    )
    assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.glob("*/*"))


def test_a_new_projects_wheel_runs_without_triton(tmp_path, folder):
    run(archload.command_path(), "new", "--triton", "fancy", cwd=tmp_path)
    pip = sys.executable, "-m", "pip", "--disable-pip-version-check"
    offline = "--no-index", "--no-deps", "--no-build-isolation"
    run(*pip, "wheel", *offline, "-Ccmake.define.GPUS=sm90", "-w", tmp_path, tmp_path / "fancy")
    [wheel] = tmp_path.glob("*.whl")
    run(archload.command_path(), "audit", wheel, "--require", "sm90a")
    run(*pip, "install", *offline, "--target", tmp_path / "site", wheel)
    code = f"""
        import sys
        sys.modules["triton"] = None
        sys.path.insert(0, {str(tmp_path / "site")!r})
        import fancy, producers
        fancy.ops.swish(producers.Exchanged((2, 0)), out=producers.Exchanged((2, 0)))
    """
    stand_in = Path(os.environ["ARCHLOAD_TEST_BUILD_DIR"], "tests", "stand_in")
    run_python(code, LD_LIBRARY_PATH=stand_in, PATH="/nowhere", STAND_IN_LAUNCHES=tmp_path / "log")
    assert json.loads((tmp_path / "log").read_text())["kernel"] == "swish_kernel"
