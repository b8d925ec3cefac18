"""find_variant, on a package laid out like bitsandbytes, and list_plugins."""

import ctypes
import json
import os
import shutil

import pytest

import archload
from support import HERE, REVERSE_SOURCE, run, run_python
from test_import_variant import compile_library
from test_one_answer import Layout

FIND = """
import os
try:
    print(os.path.relpath(archload.find_variant("foo", {root!r}, {options}), {root!r}))
except archload.Error as error:
    print(type(error).__name__, str(error).splitlines()[0])
"""


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    files = Layout(tmp_path_factory.mktemp("builds"), as_plugins=False)
    for version in "118", "121", "124", "128", "130", "132":
        files.module(f"libfoo_cuda{version}.so", sass=120 if version >= "128" else 90)
    for other in "libfoo_cpu.so", "libfoo_rocm72.so", "libfoobar_cuda129.so":
        files.module(other)
    return files.root


@pytest.fixture
def find(builds, two_fake_gpus):
    def found(options="", gpus="12.0", root=builds, before="", **env):
        code = before + FIND.format(root=str(root), options=options)
        return run_python(code, **{**two_fake_gpus, "STAND_IN_GPUS": gpus, **env}).stdout.strip()

    return found


@pytest.mark.parametrize(
    ("cuda", "gpus", "build"),
    [
        ("'12.8'", "12.0", "cuda128"),
        ("(12, 9)", "12.0", "cuda128"),
        ("' 12.6.3'", "9.0", "cuda124"),
        ("12", "9.0", "cuda121"),
        ("'13.1'", "12.0", "cuda130"),
        ("'11.8'", "9.0", "cuda118"),
        ("'12.4'", "12.0", "cuda128"),  # the match has no code for this GPU
        ("'12.8'", "", "cpu"),
        ("None", "12.0", "cuda130"),
        ("None", "9.0", "cuda124"),
    ],
)
def test_the_nearest_build_of_that_major_with_code_for_the_gpu(find, cuda, gpus, build):
    assert find(f"cuda={cuda}", gpus) == f"libfoo_{build}.so"


def test_the_default_is_pytorchs_cuda_and_then_the_drivers(find):
    torch = "import sys, types\nsys.modules['torch'] = types.SimpleNamespace("
    torch += "version=types.SimpleNamespace(cuda='12.8'))\n"
    assert find(before=torch) == "libfoo_cuda128.so"
    assert find(gpus="9.0", STAND_IN_CUDA="12020") == "libfoo_cuda121.so"


def test_a_gpu_never_gets_another_major_or_the_cpu_build(find):
    assert find("cuda='13.0'", "9.0").startswith("UnusableError")
    assert find(gpus="8.0").startswith("UnusableError")
    assert "driver is for CUDA 12.8" in find("cuda='13.0'", STAND_IN_CUDA="12080")
    assert find("device='cpu'") == "libfoo_cpu.so"
    assert "not a CUDA version" in find("cuda='newest'")


def test_a_root_one_level_too_high_is_named(find, tmp_path):
    files = Layout(tmp_path, as_plugins=False)
    files.module("flat/foo/libfoo_cuda128.so")
    files.module("nested/foo/sm100/libfoo.so")
    assert f"it is in {tmp_path}/flat/foo" in find(root=tmp_path / "flat")
    assert f"it is under {tmp_path}/nested/foo" in find(root=tmp_path / "nested")


@pytest.mark.parametrize(
    "name", ["libfoo_cu128.so", "foo-cuda12.so", "libfoo_cuda12.8.so.1", "foo.cu12.abi3.so"]
)
def test_other_spellings_of_the_version(find, tmp_path, name):
    files = Layout(tmp_path, as_plugins=False)
    files.module("libfoo.so")
    files.module(name)
    assert find("cuda='12.8'", root=tmp_path) == name
    assert find("cuda='13.0'", root=tmp_path) == "libfoo.so"


def test_the_path_loads_with_ctypes_though_its_runtime_comes_from_pip(tmp_path):
    site = tmp_path / "site-packages"
    (tmp_path / "runtime.c").write_text("int answer(void) { return 42; }")
    (tmp_path / "foo.c").write_text("int answer(void); int ask(void) { return answer(); }")
    runtime = site / "nvidia/cublas/lib/libcublas.so.12"
    compile_library(runtime, tmp_path / "runtime.c", f"-Wl,-soname,{runtime.name}")
    compile_library(site / "foo/sm100/libfoo.so", tmp_path / "foo.c", runtime)
    code = f"""
import ctypes
path = archload.find_variant("foo", {str(site / "foo")!r}, device="cpu")
assert path not in open("/proc/self/maps").read()
print(ctypes.CDLL(path).ask())
"""
    assert run_python(code).stdout == "42\n"


def test_the_c_function_takes_null_for_its_options(builds, monkeypatch):
    class Device(ctypes.Structure):
        _fields_ = (("type", ctypes.c_int32), ("index", ctypes.c_int32))

    host = ctypes.CDLL(os.path.join(archload.library_dir(), "libarchload.so.1"))
    monkeypatch.setenv("ARCHLOAD_PATH", str(builds))
    path = ctypes.c_char_p()
    assert host.archload_find_variant(b"foo", None, Device(1, 0), None, ctypes.byref(path)) == 0
    assert path.value == bytes(builds / "libfoo_cpu.so")
    assert host.archload_find_variant(b"foo", None, Device(1, 0), None, None) != 0


def test_plugins_are_listed_and_nothing_else(tmp_path):
    files = Layout(tmp_path, as_plugins=True)
    files.module("sm90/alpha.so", name="alpha", sass=90)
    files.module("generic/libbeta.so.2", name="beta")
    files.module("sm100/misnamed.so", name="gamma")
    Layout(tmp_path, as_plugins=False).module("libplain.so")
    shutil.copy(REVERSE_SOURCE, tmp_path)
    shutil.copy(REVERSE_SOURCE, tmp_path / "copy.cu")
    (tmp_path / "probe").mkdir()
    shutil.copy(HERE / "plugins" / "probe.cpp", tmp_path / "probe" / "ops.cpp")
    assert archload.list_plugins(tmp_path) == ["alpha", "beta", "probe", "reverse"]
    assert "common_ops" in archload.list_plugins()

    command = [archload.command_path(), "list", "--root", tmp_path, "--gpu", "sm120", "--json"]
    alpha, beta, *_ = json.loads(run(*command).stdout)["plugins"]
    assert "has no code for sm120" in alpha["error"]
    assert beta["chosen"] == str(tmp_path / "generic/libbeta.so.2")
