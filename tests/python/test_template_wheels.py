"""The wheels of a project that `archload new` wrote, by the guide for packagers."""

import json
import os
import sys
from pathlib import Path

import pytest

import archload
from guides import blocks, run_commands
from support import run, run_python

PIP = sys.executable, "-m", "pip", "--disable-pip-version-check"
OFFLINE = "--no-index", "--no-deps"
BUILD, CHECK, REPAIR, SPLIT = blocks("docs/packagers/releasing.md", "sh")


def audit(path, *arguments):
    return json.loads(run(archload.command_path(), "audit", "--json", path, *arguments).stdout)


def variants_in(path):
    return {file["variant"] for file in audit(path)["files"]}


def install(wheel, site):
    run(*PIP, "install", *OFFLINE, "--ignore-installed", "--prefix", site, wheel)
    return next(site.glob("**/fancy/__init__.py")).parent.parent


def use(site, code, **variables):
    setup = f"import sys\nsys.path.insert(0, {str(site)!r})\nimport fancy, numpy\n"
    return run_python(setup + code, **variables)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    pytest.importorskip("scikit_build_core")
    return tmp_path_factory.mktemp("packager")


@pytest.fixture(scope="module")
def fat_wheel(folder):
    # The package is not installed here, so scikit-build-core would not find it by itself.
    run_commands(BUILD, folder, archload_DIR=archload.cmake_dir(), PIP_NO_INDEX=1)
    return next(folder.glob("dist/*.whl"))


@pytest.fixture
def with_nvcc(fat_wheel):
    if variants_in(fat_wheel) == {"generic"}:
        pytest.skip("without nvcc there is only one variant")


def test_the_installed_wheel_finds_its_root(fat_wheel, tmp_path):
    assert fat_wheel.name.startswith("fancy-0.1.0-py3-none-linux_")
    code = """
out = fancy.ops.swish(numpy.full(1, 3, "f"), beta=0.0)
print(out, fancy.ops.report("cpu").chosen.path)
"""
    site = install(fat_wheel, tmp_path)
    assert use(site, code).stdout.startswith(f"[1.5] {site}/fancy/lib/archload/")


def test_it_holds_every_variant_and_passes_its_audit(folder, fat_wheel, with_nvcc):
    assert "sm90/fancy.so" in run_commands(CHECK, folder)
    packager = blocks("README.md", "sh")[2].replace("some.whl", str(fat_wheel))
    assert "fancy_sm90-" in run_commands(packager, folder)
    assert variants_in(fat_wheel) == {"sm90", "sm100", "generic"}
    problems = audit(fat_wheel, "--require", "sm75,sm80,sm89,sm90a,cpu")["problems"]
    # A toolkit before 12.8 cannot give sm100/ code for 10.0.
    assert [problem for problem in problems if problem["code"] != "folder-mismatch"] == []


def test_it_splits_into_a_wheel_for_each_architecture(folder, fat_wheel, with_nvcc, tmp_path):
    run_commands(REPAIR + SPLIT, folder)
    host = next(folder.glob("split/fancy-*manylinux*"))
    others = set(host.parent.iterdir()) - {host}
    assert audit(host, *others)["selection"] == audit(fat_wheel)["selection"]

    stand_in = Path(os.environ["ARCHLOAD_TEST_BUILD_DIR"], "tests", "stand_in")
    code = "print(fancy.ops.report('cuda:0').chosen.path, len(fancy.ops.ops('cuda:0')))"
    site = install(host, tmp_path / "prefix")
    lacking = use(site, code, STAND_IN_GPUS="9.0", LD_LIBRARY_PATH=stand_in)
    assert "pip install 'fancy-sm90==0.1.0'" in lacking.stderr
    install(next(host.parent.glob("fancy_sm90-*")), tmp_path / "prefix")
    whole = use(site, code, STAND_IN_GPUS="9.0", LD_LIBRARY_PATH=stand_in)
    assert whole.stdout.startswith(f"{site}/fancy/lib/archload/sm90/") and whole.stderr == ""
