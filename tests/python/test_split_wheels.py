"""Split and labelled wheels in the hands of pip, uv, auditwheel, strip and patchelf."""

import functools
import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import threading
import zipfile
from pathlib import Path

import pytest

import archload
from support import WINDOWS, run

pytestmark = pytest.mark.skipif(WINDOWS or not shutil.which("nvcc"), reason="needs nvcc")

TOOLS = Path(sysconfig.get_path("scripts"))
WITH_TOOLS = {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
ARCHITECTURES = "80", "90a", "100f", "120"
SOURCE = """
#include <stdexcept>
__device__ int table[30000] = {1};
__global__ void look_up(int* x) { *x = table[*x]; }
struct Wrapper { int magic, version; const int* container; };
static const int* container;
extern "C" void** __real___cudaRegisterFatBinary(Wrapper*);
extern "C" void** __wrap___cudaRegisterFatBinary(Wrapper* wrapper) {
  if (wrapper->version == 1) container = wrapper->container;
  return __real___cudaRegisterFatBinary(wrapper);
}
extern "C" int first_architecture() {
  try {
    throw std::runtime_error("unwinding needs the sections behind the device code");
  } catch (const std::exception&) {
    return container[2] == 0 ? 0 : container[11];
  }
}
"""


def command(*arguments):
    return run(archload.command_path(), *arguments)


def with_gpu(capability):
    stand_in = Path(os.environ["ARCHLOAD_TEST_BUILD_DIR"], "tests", "stand_in")
    return {"STAND_IN_GPUS": capability, "LD_LIBRARY_PATH": stand_in}


def registered(library, capability="9.0"):
    """The architecture of the first image that the library hands to CUDA, and what it printed."""
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).first_architecture())"
    done = run(sys.executable, "-S", "-c", code, library, env=with_gpu(capability))
    return int(done.stdout), done.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """As a packager has it: built, and repaired by auditwheel."""
    work = tmp_path_factory.mktemp("fancy")
    tree = work / "fancy-1.0"
    info = tree / "fancy-1.0.dist-info"
    info.mkdir(parents=True)
    (tree / "fancy").mkdir()
    (tree / "fancy" / "__init__.py").touch()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: fancy\nVersion: 1.0\n")
    tag = "py3-none-" + sysconfig.get_platform().replace("-", "_")
    (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
    (work / "k.cu").write_text(SOURCE)
    images = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in ARCHITECTURES]
    linker = (
        "-Xlinker=--wrap=__cudaRegisterFatBinary,--no-as-needed,-lzstd"  # for auditwheel to bundle
    )
    flags = "-shared", "-Xcompiler=-fPIC", "--no-compress", linker
    run("nvcc", *flags, *images, work / "k.cu", "-o", tree / "fancy" / "libk.so")
    run(TOOLS / "wheel", "pack", tree, "-d", work)
    run(TOOLS / "auditwheel", "repair", *work.glob("*.whl"), "-w", work / "dist", env=WITH_TOOLS)
    return next(work.glob("dist/*.whl"))


@pytest.fixture
def index(tmp_path):
    """The URL of an index of the files that are in tmp_path/wheels by the time it is asked."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/simple/"):
                return super().do_GET()
            prefix = self.path.split("/")[2].replace("-", "_") + "-"
            names = [path.name for path in (tmp_path / "wheels").glob(prefix + "*")]
            page = "".join(f'<a href="/{name}">{name}</a>' for name in names).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            return self.wfile.write(page)

    handler = functools.partial(Handler, directory=tmp_path / "wheels")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/simple/"
        server.shutdown()


class Environment:
    def __init__(self, folder, tool, index):
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        self.site = next(folder.glob("lib/*/site-packages"))
        self.library = self.site / "fancy" / "libk.so"
        self.tool, self.index, self.python = tool, index, folder / "bin" / "python"

    def __call__(self, verb, *arguments, **variables):
        if self.tool == "pip":
            start = sys.executable, "-m", "pip", "--isolated", "--python", self.python, verb
            more = ["--disable-pip-version-check", "--no-cache-dir"] + ["-y"] * (verb != "install")
        else:
            start = TOOLS / "uv", "--no-config", "pip", verb, "--python", self.python
            more = ["--no-cache"]
        if verb == "install":
            more += ["--index-url", self.index]
        others = {name: None for name in os.environ if name.startswith(("UV_", "PIP_"))}
        run(*start, *more, *arguments, env=others | {"NO_PROXY": "127.0.0.1"} | variables)

    def installed(self):
        return {path.name.split("-")[0] for path in self.site.glob("*.dist-info")}


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_a_plain_install_brings_every_gpus_code(wheel, index, tool, tmp_path):
    command("split", wheel, "--output", tmp_path / "wheels")
    environment = Environment(tmp_path / "venv", tool, index)
    environment("install", "fancy")
    for capability, architecture in ("8.6", 80), ("9.0", 90), ("10.3", 100), ("12.1", 120):
        assert registered(environment.library, capability) == (architecture, "")
    assert registered(environment.library, "") == (0, "")
    environment("uninstall", *environment.installed() - {"fancy"}, "fancy")
    assert list(environment.site.glob("fancy*")) == []


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_an_extra_brings_one_and_the_message_the_rest(wheel, index, tool, tmp_path):
    command("split", wheel, "--output", tmp_path / "wheels", "--optional")
    environment = Environment(tmp_path / "venv", tool, index)
    environment("install", "fancy[sm86]")
    assert environment.installed() == {"fancy", "fancy_sm80"}
    _, message = registered(environment.library)
    environment("install", re.fullmatch(r"fancy: .* Run: pip install '(.*)'\n", message)[1])
    assert registered(environment.library) == (90, "")
    environment("uninstall", "fancy-sm80")
    assert registered(environment.library) == (90, "")


def test_uv_picks_the_label_of_the_gpu(wheel, index, tmp_path):
    command("slim", wheel, "--variants", "--output", tmp_path / "wheels")

    def label_for(tool, gpu, driver="13.0"):
        environment = Environment(tmp_path / f"{tool}-{gpu}-{driver}", tool, index)
        environment(
            "install",
            *["--preview-features", "wheel-variants"] * (tool == "uv"),
            "fancy",
            NV_VARIANT_PROVIDER_FORCE_SM_ARCH=gpu,
            NV_VARIANT_PROVIDER_FORCE_CUDA_DRIVER_VERSION=gpu and driver,
        )
        if gpu in {"8.6", "9.0", "10.3", "12.1"}:
            command("audit", environment.library, "--require", gpu)
        variant = environment.site / "fancy-1.0.dist-info" / "variant.json"
        return list(json.loads(variant.read_text())["variants"]) if variant.exists() else []

    for gpu, label in ("8.6", "sm80"), ("9.0", "sm90"), ("10.3", "sm100"), ("12.1", "sm120"):
        assert label_for("uv", gpu) == [label]
    assert label_for("uv", "7.5") == label_for("uv", "9.0", "12.0") == label_for("pip", "9.0") == []
    if not shutil.which("nvidia-smi"):
        assert label_for("uv", None) == []


@pytest.mark.parametrize("how", [["slim", "--gpu", "sm90"], ["split"]], ids=["slim", "split"])
def test_strip_and_patchelf_work_on_the_result(wheel, how, tmp_path):
    command(how[0], wheel, *how[1:], "--output", tmp_path / "wheels")
    for each in (tmp_path / "wheels").iterdir():
        zipfile.ZipFile(each).extractall(tmp_path / "site")
    library = tmp_path / "site" / "fancy" / "libk.so"
    assert (
        library.stat().st_size < zipfile.ZipFile(wheel).getinfo("fancy/libk.so").file_size - 300_000
    )
    result = library.read_bytes()
    strip = ["strip"]
    patch = [TOOLS / "patchelf", "--set-rpath", "$ORIGIN/../fancy.libs:$ORIGIN/" + "x" * 300]
    for steps in (strip, patch), (patch, strip):
        library.write_bytes(result)
        for step in steps:
            assert run(*step, library).stderr == ""
            assert registered(library) == (90, "")
            command("audit", tmp_path / "site", "--require", "sm90")


def test_auditwheel_repairs_a_slimmed_wheel(wheel, tmp_path):
    command("slim", wheel, "--gpu", "sm90", "--output", tmp_path)
    repair = TOOLS / "auditwheel", "repair", tmp_path / wheel.name, "-w", tmp_path / "repaired"
    run(*repair, env=WITH_TOOLS)
    zipfile.ZipFile(tmp_path / "repaired" / wheel.name).extractall(tmp_path / "site")
    assert registered(tmp_path / "site" / "fancy" / "libk.so") == (90, "")


def test_the_filler_raises_no_wheels_tag(wheel, tmp_path):
    command("split", wheel, "--output", tmp_path)
    filler = zipfile.ZipFile(tmp_path / wheel.name).extract(
        "fancy/archload.packs/libk.so.filler", tmp_path
    )
    versions = subprocess.check_output(["readelf", "--version-info", filler], text=True)
    assert "No version information" in versions
