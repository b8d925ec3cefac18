"""The wheel that scripts/wheel.sh makes, in a clean virtual environment outside the checkout.

ARCHLOAD_TEST_WHEEL names a finished wheel. Otherwise one is packed from the compiled files of
ARCHLOAD_TEST_BUILD_DIR, with the project's own pyproject.toml.
"""

import json
import os
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support import CHECKOUT, HERE, REVERSE_SOURCE, run

CLEAN = {"PYTHONPATH": None, "LD_LIBRARY_PATH": None, "VIRTUAL_ENV": None}
PIP = sys.executable, "-m", "pip", "--disable-pip-version-check"
OFFLINE = "--no-index", "--no-deps"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if named := os.environ.get("ARCHLOAD_TEST_WHEEL"):
        return Path(named)
    if not (tree := os.environ.get("ARCHLOAD_TEST_BUILD_DIR")):
        pytest.skip("neither ARCHLOAD_TEST_WHEEL nor ARCHLOAD_TEST_BUILD_DIR is set")
    folder = tmp_path_factory.mktemp("wheel")
    settings = [
        f"-Ccmake.source-dir={HERE / 'prebuilt'}",
        f"-Ccmake.define.BUILD_TREE={tree}",
        "-Cwheel.py-api=",
    ]
    script = CHECKOUT / "scripts" / "wheel.sh"
    run(script, folder, "--no-index", *settings, env={"PYTHON": sys.executable})
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory):
    """It holds the wheel, and NumPy for something to call an op on."""
    folder = tmp_path_factory.mktemp("clean") / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(*PIP, "--python", folder / "bin" / "python", "install", *OFFLINE, wheel, env=CLEAN)
    for part in Path(np.__file__).parent.parent.glob("numpy*"):
        (site_packages(folder) / part.name).symlink_to(part)
    return folder


def site_packages(venv):
    return next(venv.glob("lib/python*/site-packages"))


def run_in(venv, program, *args):
    return run(venv / "bin" / program, *args, env=CLEAN, cwd=venv).stdout.strip()


def test_it_is_small_typed_and_holds_the_host_once(wheel):
    assert wheel.stat().st_size <= 15_000_000
    names = zipfile.ZipFile(wheel).namelist()
    assert [name for name in names if "libarchload" in name] == ["archload/lib/libarchload.so.1"]
    assert {"archload/py.typed", "archload/_core.pyi"} <= set(names)


def test_it_takes_only_the_c_and_cxx_runtimes_from_the_machine(venv):
    runtimes = r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)\.so"
    package = site_packages(venv) / "archload"
    for file in [package / "bin" / "archload", *package.rglob("*.so*")]:
        needs = re.findall(r"(\S+) => (\S+)", run("ldd", file, env=CLEAN).stdout)
        outside = [name for name, path in needs if not path.startswith(str(venv))]
        assert [name for name in outside if not re.match(runtimes, name)] == [], file


def test_it_has_a_notice_for_each_library_that_it_bundles(wheel):
    archive = zipfile.ZipFile(wheel)
    (name,) = [name for name in archive.namelist() if name.endswith("THIRD-PARTY-NOTICES.txt")]
    titles = " ".join(re.findall(r"^======== (.*) ========$", archive.read(name).decode(), re.M))
    bundled = re.findall(r"archload\.libs/lib([a-z]+)", " ".join(archive.namelist()))
    for work in [
        *bundled,
        "zip",
        "zstd",
        "ssl",
        "cli11",
        "nlohmann",
        "xxhash",
        "nanobind",
        "DLPack",
    ]:
        assert {"crypto": "ssl"}.get(work, work) in titles


def test_it_passes_its_own_audit(wheel, venv):
    audit = json.loads(run_in(venv, "archload", "audit", "--json", wheel, "--require", "cpu"))
    assert audit["problems"] == []


def test_slimmed_it_installs_with_a_record_that_is_right(wheel, venv, tmp_path):
    run_in(venv, "archload", "slim", wheel, "--gpu", "sm120", "--output", tmp_path / "slim")
    slimmed = tmp_path / "slim" / wheel.name
    # Unpacking checks every file against RECORD.
    run(sys.executable, "-m", "wheel", "unpack", "-d", tmp_path / "unpacked", slimmed)
    run(
        *PIP, "install", *OFFLINE, "--no-compile", "--target", tmp_path / "site", slimmed, env=CLEAN
    )
    package = tmp_path / "site" / "archload"
    assert not (package / "lib/archload/sm90").exists()
    loaded = run(package / "bin/archload", "load", "common_ops", "--gpu", "cpu", env=CLEAN)
    assert str(package) in loaded.stdout


def test_it_runs_an_op(venv):
    code = (
        "import archload, numpy\n"
        "print(archload.ops.rmsnorm(numpy.full(2, 3, 'f'), numpy.array([1, 2], 'f'), eps=0))"
    )
    assert run_in(venv, "python", "-c", code) == "[1. 2.]"


def test_the_command_loads_the_packages_own_plugin(venv):
    loaded = json.loads(run_in(venv, "archload", "load", "common_ops", "--json"))
    assert Path(loaded["chosen"]).is_relative_to(venv)


def test_the_package_and_the_command_build_from_source(venv):
    code = (
        "import archload, numpy, sys\n"
        "vector = numpy.arange(2, dtype='f')\n"
        "archload.open('reverse', sources=sys.argv[1]).op('reverse')(vector)\n"
        "print(vector)"
    )
    assert run_in(venv, "python", "-c", code, REVERSE_SOURCE) == "[1. 0.]"
    listing = run_in(venv, "archload", "load", "reverse", "--root", REVERSE_SOURCE.parent)
    assert "reverse(Tensor! vector)" in listing


def test_an_authors_wheel_build_finds_the_cmake_package(venv, tmp_path):
    pytest.importorskip("scikit_build_core")
    (tmp_path / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "scikit_build_core.build"\n'
        '[project]\nname = "app"\nversion = "1"\n'
        # Leaves the package's entry point as the only way to find it.
        "[tool.scikit-build]\nsearch.site-packages = false\nbuild-dir = 'build'\n"
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(app C)\nfind_package(archload REQUIRED)\n"
        "add_executable(app app.c)\ntarget_link_libraries(app archload::archload)\n"
    )
    (tmp_path / "app.c").write_text(
        "#include <archload/archload.h>\n#include <stdio.h>\n"
        "int main(void) { return puts(archload_version()) < 0; }\n"
    )
    build = "wheel", *OFFLINE, "--no-build-isolation", "-w", tmp_path / "dist", tmp_path
    run(*PIP, *build, env={**CLEAN, "PYTHONPATH": site_packages(venv)})
    cmake_dir = run_in(venv, "python", "-c", "import archload; print(archload.cmake_dir())")
    assert f"archload_DIR:PATH={cmake_dir}\n" in (tmp_path / "build/CMakeCache.txt").read_text()
    version = run(tmp_path / "build" / "app", env=CLEAN).stdout.strip()
    assert version == run_in(venv, "archload", "--version")
