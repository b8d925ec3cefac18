"""import_variant with .pyd files, and find_variant with DLLs."""

from pathlib import Path

import pytest
from windows_support import FAR_NAME, place

import archload
from support import run_python
from test_import_variant import Package, only


@pytest.fixture
def empty(tmp_path):
    return Package(tmp_path / FAR_NAME / "site-packages", {})


@pytest.fixture
def package(empty):
    place("sass90", empty.root / "sm90/ops.pyd")
    place("plain", empty.root / "sm100/ops.cp312-win_amd64.pyd")
    return empty


def test_a_package_needs_no_loader_of_its_own(package):
    loader = "import archload\nops = archload.import_variant(__name__ + '.ops', __path__)"
    package.write("__init__.py", loader)
    code = "import kernels.ops\nassert attempt() is kernels.ops\nprint(kernels.ops.__spec__.name)"
    assert package.run(code) == [*only("sass90"), "kernels.ops"]
    assert package.warnings == []


@pytest.mark.parametrize(
    ("gpus", "options", "label"),
    [("12.0", "", "plain"), ("", "", "plain"), ("12.0,9.0", "device=1", "sass90")],
)
def test_devices_pick_the_variant(package, gpus, options, label):
    assert package.run(f"attempt({options})", gpus) == only(label)


def test_unfit_files_are_passed_over_without_running(empty):
    whole = Path(place("sass120", empty.root / "sm90/ops.pyd")).read_bytes()
    (empty.root / "sm90/ops.cp312-win_amd64.pyd").write_bytes(whole[:4000])
    place("stranger", empty.root / "sm90a/ops.pyd")
    place("plain", empty.root / "generic/ops.pyd")
    [refusal, *rest] = empty.run("attempt(strict=True)\nattempt()")
    assert refusal.startswith("ImportError not-a-plugin truncated no-image not-tried |")
    assert rest == only("plain")
    [warning] = empty.warnings
    assert "does not define PyInit_ops" in warning


def test_only_this_pythons_suffixes_count(empty):
    place("plain", empty.root / "sm90/ops.dll")
    assert empty.run("attempt()")[0].startswith("ModuleNotFoundError |")
    place("plain", empty.root / "sm90/ops.cp39-win_amd64.pyd")
    assert "is for another Python" in empty.run("attempt()")[0]


def test_it_ends_with_a_normal_import(empty):
    place("plain", empty.site / "ops.pyd")
    assert empty.run("assert attempt('ops') is __import__('ops')") == only("plain")


def test_there_is_no_fallback_once_initialisers_have_run(package):
    place("failing", package.root / "sm90/ops.pyd")
    [loaded, error] = package.run("attempt()")
    assert loaded == "loaded failing"
    assert "registered twice" in error


def test_any_spelling_of_the_root_gives_the_one_module(package):
    code = "assert attempt() is attempt(root=ROOT.upper().replace('\\\\', '/'), device=0)"
    assert package.run(code) == [*only("sass90"), "got sass90"]


def test_a_modules_cuda_library_comes_from_pip(empty):
    place("needs_nvrtc", empty.root / "sm90/ops.pyd")
    assert empty.run("attempt()") == only("needs_nvrtc")


def test_a_missing_dependency_is_named_though_the_working_directory_has_it(empty):
    module = Path(place("needs_nvrtc", empty.root / "sm90/ops.pyd"))
    module.write_bytes(module.read_bytes().replace(b"nvrtc64_120_0.dll", b"some_helper_1.dll"))
    place("plain", empty.site / "work/some_helper_1.dll")
    [refusal] = empty.run(f"import os\nos.chdir({str(empty.site / 'work')!r})\nattempt()")
    assert refusal.startswith("ImportError missing-library |")
    assert "some_helper_1.dll" in refusal


def test_a_files_name_is_not_a_modules():
    with pytest.raises(archload.InvalidArgumentError, match="without its suffixes"):
        archload.import_variant("ops.pyd", ".")


@pytest.mark.parametrize(
    ("options", "gpus", "driver", "build"),
    [
        ("cuda='12.4'", "9.0", "13000", "cuda124"),
        ("cuda='12.4'", "12.0", "13000", "cuda128"),  # the match has no code for this GPU
        ("", "12.0", "13000", "cuda130"),
        ("", "12.0", "12090", "cuda128"),
        ("", "", "13000", "cpu"),
    ],
)
def test_find_variant_in_a_package_like_bitsandbytes(tmp_path, options, gpus, driver, build):
    root = tmp_path / FAR_NAME
    labels = {"cuda124": "sass90", "cuda128": "sass120", "cuda130": "sass120", "cpu": "plain"}
    for name, label in labels.items():
        place(label, root / f"libfoo_{name}.dll")
    code = f"print(archload.find_variant('foo', {str(root)!r}, {options}))"
    [path] = run_python(code, STAND_IN_GPUS=gpus, STAND_IN_CUDA=driver).stdout.splitlines()
    assert Path(path) == root / f"libfoo_{build}.dll"


def test_a_found_library_loads_with_ctypes_though_its_dependency_comes_from_pip(tmp_path):
    library = place("needs_nvrtc", tmp_path / "sm100/foo.dll")
    code = f"""
        import ctypes, pytest
        with pytest.raises(OSError):
            ctypes.CDLL({str(library)!r})
        path = archload.find_variant("foo", {str(tmp_path)!r}, device="cpu")
        print("found", flush=True)
        ctypes.CDLL(path)
    """
    assert run_python(code).stdout.splitlines() == ["found", "loaded needs_nvrtc without the GIL"]
