"""examples/served: a model that AOTInductor has packaged runs in a C++ program."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import archload
from support import CHECKOUT, run

EXAMPLE = CHECKOUT / "examples" / "served"


def install(torch, device, folder):
    options = [
        f"-Darchload_DIR={archload.cmake_dir()}",
        f"-DLIBTORCH={Path(torch.__file__).parent}",
        f"-DARCHLOAD_CUDA={'ON' if device == 'cuda' else 'OFF'}",
    ]
    run("cmake", "-S", EXAMPLE, "-B", folder / "build", *options)
    run("cmake", "--build", folder / "build", "-j", "2")
    run("cmake", "--install", folder / "build", "--prefix", folder / "dist")
    shutil.rmtree(folder / "build")
    return (folder / "dist").rename(folder / "moved") / "bin" / "serve"


def test_the_installed_program_gives_pythons_result(torch, device, tmp_path):
    model = tmp_path / "model.pt2"
    with ThreadPoolExecutor() as pool:
        installed = pool.submit(install, torch, device, tmp_path)
        expected = run(sys.executable, EXAMPLE / "package.py", model, device).stdout.split()
    program = installed.result()
    assert "libpython" not in run("ldd", program).stdout
    served = run(program, model, device).stdout.split()
    assert len(expected) == 16
    assert [*map(float, served)] == pytest.approx([*map(float, expected)], rel=1e-4, abs=1e-5)
