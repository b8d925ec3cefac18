import os

import pytest

import archload
from support import CHECKOUT, HERE, WINDOWS, import_for_gpu, prebuilt, run, skip_for_gpu

if WINDOWS:
    import _winapi

    del _winapi.CopyFile2  # Wine 8 lacks it, and shutil can do without
else:
    collect_ignore = ["windows"]

for name in list(os.environ):
    if name.startswith("ARCHLOAD_") and not name.startswith("ARCHLOAD_TEST_"):
        del os.environ[name]
# Inductor would spend 20 s of each process on trying which vector instructions compile.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "0")


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ARCHLOAD_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session", autouse=True)
def private_compiler_cache(tmp_path_factory):
    """A graph that an earlier state of the bridge compiled could hide a fault."""
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.mktemp("inductor")))


def build_plugin(source, root, *more_flags):
    if WINDOWS:
        return prebuilt(source.stem)
    # Naming a CUDA version without holding any image lets the file serve every GPU.
    flags = [
        "-std=c++17",
        "-shared",
        "-fPIC",
        "-fvisibility=hidden",
        "-DARCHLOAD_CUDA_VERSION=12.0",
        "-DARCHLOAD_WITH_CPU",
        *more_flags,
    ]
    files = [source, "-o", root / f"{source.stem}.so"]
    run(os.environ.get("CXX", "c++"), *flags, "-I", archload.include_dir(), *files)
    return root


@pytest.fixture(scope="session")
def probe_root(tmp_path_factory):
    return build_plugin(HERE / "plugins" / "probe.cpp", tmp_path_factory.mktemp("probe"))


@pytest.fixture(scope="session")
def choice_root(tmp_path_factory):
    """The CPU gets sm100/, which declines odd sizes and has no backward op, and then generic/."""
    root = tmp_path_factory.mktemp("choice")
    for variant, flags in ("sm100", ["-DSPECIAL"]), ("generic", []):
        (root / variant).mkdir()
        build_plugin(HERE / "plugins" / "choice.cpp", root / variant, *flags)
    return root


@pytest.fixture(scope="session")
def returning_root(tmp_path_factory):
    source = HERE.parent / "host" / "plugins" / "returning_ops.cpp"
    return build_plugin(source, tmp_path_factory.mktemp("returning"))


@pytest.fixture(scope="session")
def returning(returning_root):
    return archload.open("returning_ops", roots=returning_root)


@pytest.fixture(scope="session")
def training_root(tmp_path_factory):
    return build_plugin(HERE / "plugins" / "training_ops.cpp", tmp_path_factory.mktemp("training"))


@pytest.fixture(scope="session")
def training(training_root):
    return archload.open("training_ops", roots=training_root)


@pytest.fixture(scope="session")
def probe(probe_root):
    return archload.open("probe", roots=probe_root)


@pytest.fixture(scope="session")
def two_fake_gpus(tmp_path_factory):
    """The environment of a process that sees a 9.0 and a 12.0 GPU, which cannot run kernels."""
    gpus = {"STAND_IN_GPUS": "9.0,12.0", "CUDA_VISIBLE_DEVICES": None}
    if WINDOWS:
        return gpus  # the build puts its driver in System32
    folder = tmp_path_factory.mktemp("stand_in")
    for source, soname in ("driver", "libcuda.so.1"), ("nvml", "libnvidia-ml.so.1"):
        files = [CHECKOUT / "tests" / "support" / f"stand_in_{source}.c", "-o", folder / soname]
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{soname}", "-I", CHECKOUT / "tests"]
        run(os.environ.get("CC", "cc"), *flags, *files)
    return {"LD_LIBRARY_PATH": folder, **gpus}


@pytest.fixture
def gpu():
    if archload.gpu_count() == 0:
        skip_for_gpu("there is no GPU")


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.fixture
def leaf(torch):
    return lambda *shape: torch.randn(shape, dtype=torch.float64, requires_grad=True)


@pytest.fixture
def compiled(torch):
    """Compiles to one graph. On the CPU, Inductor would spend seconds in the C++ compiler."""
    yield lambda function, backend="aot_eager", **options: torch.compile(
        function, fullgraph=True, backend=backend, **options
    )
    torch.compiler.reset()


@pytest.fixture
def cuda_torch(gpu):
    module = import_for_gpu("torch")
    if not module.cuda.is_available():
        skip_for_gpu("PyTorch cannot use the GPU")
    return module


@pytest.fixture
def cupy(gpu):
    return import_for_gpu("cupy")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each of PyTorch's devices."""
    request.getfixturevalue("torch" if request.param == "cpu" else "cuda_torch")
    return request.param
