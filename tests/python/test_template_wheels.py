"""The wheels of a project that `archload new` wrote."""

import json
import sys
from pathlib import Path

import pytest

import archload
from support import run, run_python

PIP = sys.executable, "-m", "pip", "--disable-pip-version-check"
OFFLINE = "--no-index", "--no-deps"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    pytest.importorskip("scikit_build_core")
    folder = tmp_path_factory.mktemp("author")
    run(archload.command_path(), "new", "fancy", cwd=folder)
    return folder / "fancy"


def build_wheel(project, source, output, *settings):
    # One build folder, so that nothing is compiled twice when the same pyproject.toml is used.
    build = f"-Cbuild-dir={project / 'build' / source}"
    found = f"-Ccmake.define.archload_DIR={archload.cmake_dir()}"
    arguments = *OFFLINE, "--no-build-isolation", build, found, *settings, "-w", output
    run(*PIP, "wheel", *arguments, project / source)
    return next(output.glob("*.whl"))


def audit(path, *arguments):
    return json.loads(run(archload.command_path(), "audit", "--json", path, *arguments).stdout)


def variants_in(path):
    return {file["variant"] for file in audit(path)["files"]}


def install(wheel, site):
    run(*PIP, "install", *OFFLINE, "--ignore-installed", "--prefix", site, wheel)
    return next(site.glob("**/fancy/__init__.py")).parent.parent


def use(site, code):
    setup = f"import sys\nsys.path.insert(0, {str(site)!r})\nimport fancy, numpy\n"
    return run_python(setup + code).stdout.strip()


@pytest.fixture(scope="module")
def fat_wheel(project):
    return build_wheel(project, ".", project / "dist")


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
    assert use(site, code).startswith(f"[1.5] {site}/fancy/lib/archload/")


def test_it_holds_every_variant_and_passes_its_audit(fat_wheel, with_nvcc):
    assert variants_in(fat_wheel) == {"sm90", "sm100", "generic"}
    problems = audit(fat_wheel, "--require", "sm75,sm80,sm89,sm90a,cpu")["problems"]
    # A toolkit before 12.8 cannot give sm100/ code for 10.0.
    assert [problem for problem in problems if problem["code"] != "folder-mismatch"] == []


def test_variants_can_be_split_over_wheels(project, with_nvcc, tmp_path):
    main = build_wheel(project, ".", tmp_path / "main", "-Cinstall.components=sm100;generic")
    hopper = build_wheel(project, "wheels/sm90", tmp_path / "hopper")
    assert (variants_in(main), variants_in(hopper)) == ({"sm100", "generic"}, {"sm90"})
    for wheel, variant in (main, "generic"), (hopper, "sm90"):
        site = install(wheel, tmp_path / "prefix")
        chosen = use(site, "print(fancy.ops.explain('sm90').chosen.path)")
        assert Path(chosen).parent.name == variant
