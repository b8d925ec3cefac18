"""A package laid out like sgl_kernel, whose loader is one call of import_variant."""

import os
import sysconfig

import pytest

import archload
from support import HERE, run, run_python

# Prints what was imported, or the error, after any file's "loaded" line.
ATTEMPT = """
import sys
def attempt(name="kernels.ops", root=ROOT, **options):
    try:
        module = archload.import_variant(name, root, **options)
        print("got", module.label, flush=True)
        return module
    except ImportError as error:
        verdicts = [candidate.verdict for candidate in error.report.candidates]
        print(type(error).__name__, *verdicts, "|", str(error).splitlines()[0], flush=True)
"""


def compile_library(path, *arguments):
    path.parent.mkdir(parents=True, exist_ok=True)
    compiler = os.environ.get("CC", "cc")
    run(compiler, "-shared", "-fPIC", "-o", path, "-Wl,--no-as-needed", *arguments)
    return path


class Package:
    def __init__(self, site, driver):
        self.site, self.root, self.driver = site, site / "kernels", driver
        self.write("__init__.py", "")

    def write(self, relative, text):
        (self.root / relative).parent.mkdir(parents=True, exist_ok=True)
        (self.root / relative).write_text(text)

    def build(self, relative, *flags, name="ops"):
        source = [HERE / "plugins" / "extension.c", "-I", sysconfig.get_path("include")]
        label = f'-DLABEL="{relative}"'
        return compile_library(self.root / relative, *source, f"-DNAME={name}", label, *flags)

    def run(self, code, gpus="9.0", **env):
        setup = f"ROOT = {str(self.root)!r}\n{ATTEMPT}sys.path.insert(0, {str(self.site)!r})\n"
        done = run_python(setup + code, **{**self.driver, "STAND_IN_GPUS": gpus, **env})
        self.warnings = done.stderr.splitlines()
        return done.stdout.splitlines()


@pytest.fixture
def empty(tmp_path, two_fake_gpus):
    return Package(tmp_path / "site-packages", two_fake_gpus)


@pytest.fixture
def package(empty):
    empty.build("sm90/ops.abi3.so", "-DSASS=90")
    empty.build("sm100/ops.abi3.so")
    return empty


def only(relative):
    return [f"loaded {relative}", f"got {relative}"]


def test_a_package_needs_no_loader_of_its_own(package):
    loader = "import archload\nops = archload.import_variant(__name__ + '.ops', __path__)"
    package.write("__init__.py", loader)
    code = "import kernels.ops\nassert attempt() is kernels.ops\nprint(kernels.ops.__spec__.name)"
    assert package.run(code) == [*only("sm90/ops.abi3.so"), "kernels.ops"]
    assert package.warnings == []


@pytest.mark.parametrize(
    ("gpus", "options", "folder"),
    [
        ("12.0", "", "sm100"),
        ("", "", "sm100"),
        ("9.0,9.0", "", "sm90"),
        ("9.0", "precise=True", "sm100"),
        ("9.0", "variant='sm100'", "sm100"),
        ("9.0", "device='cpu'", "sm100"),
        ("9.0,12.0", "", "sm100"),
        ("12.0,9.0", "device=1", "sm90"),
    ],
)
def test_devices_and_options_pick_the_variant(package, gpus, options, folder):
    assert package.run(f"attempt({options})", gpus) == only(f"{folder}/ops.abi3.so")


@pytest.mark.parametrize("gpus", ["9.0,7.5", "7.5,9.0"])
def test_a_gpu_that_cannot_be_served_is_left_out_with_a_warning(empty, gpus):
    empty.build("sm90/ops.so", "-DSASS=90")
    empty.build("sm100/ops.so", "-DSASS=100")
    assert empty.run("attempt()", gpus) == only("sm90/ops.so")
    [warning] = empty.warnings
    assert "does not serve sm75" in warning
    [refusal] = empty.run(f"attempt(device={gpus.split(',').index('7.5')})", gpus)
    assert refusal.startswith("ImportError no-image no-image |")


def test_when_no_file_serves_both_gpus_the_first_is_served(empty):
    empty.build("sm90/ops.so", "-DSASS=90")
    empty.build("sm100/ops.so", "-DSASS=120")
    assert empty.run("attempt()", "9.0,12.0") == only("sm90/ops.so")
    assert empty.run("attempt()", "12.0,9.0") == only("sm100/ops.so")
    assert "no code for sm80" in empty.run("attempt()", "8.0,7.5")[0]


def test_unfit_files_are_passed_over_without_running(empty):
    whole = empty.build("sm90/ops.so", "-DSASS=80").read_bytes()
    (empty.root / "sm90/ops.abi3.so").write_bytes(whole[:4000])
    empty.build("sm90a/ops.so", name="stranger")
    empty.build("sm90f/ops.so", "-DCALLS=defined_nowhere")
    empty.build("generic/ops.so")
    [refusal, *rest] = empty.run("attempt(strict=True)\nattempt()")
    assert refusal.startswith("ImportError not-a-plugin load-failed truncated no-image not-tried |")
    assert rest == only("generic/ops.so")
    [warning] = empty.warnings
    assert "does not define PyInit_ops" in warning


def test_pythons_suffix_rules_apply(empty):
    own = "ops" + sysconfig.get_config_var("EXT_SUFFIX")
    empty.write("sm90/ops.cpp", "#error nothing is built")
    empty.build("sm90/libops.so")
    assert empty.run("attempt()")[0].startswith("ModuleNotFoundError |")
    empty.build("sm90/ops.cpython-36m-x86_64-linux-gnu.so")
    assert "is for another Python" in empty.run("attempt()")[0]
    empty.write("sm90/ops.py", "label = 'source'")
    assert empty.run("attempt()") == ["got source"]
    for name in "ops.so", "ops.abi3.so", own:
        empty.build(f"sm90/{name}")
        assert empty.run("attempt()") == only(f"sm90/{name}")


def test_it_ends_with_a_normal_import(empty):
    empty.write("../ops/__init__.py", "label = 'installed'")
    code = "attempt('ops', strict=True)\nassert attempt('ops') is sys.modules['ops']"
    [refusal, success] = empty.run(code)
    assert refusal.startswith("ImportError not-tried |")
    assert success == "got installed"


def test_a_refused_file_does_not_return_through_sys_path(empty):
    empty.build("sm90/ops.so")
    [refusal] = empty.run("sys.path.append(ROOT + '/sm90')\nattempt('ops', precise=True)")
    assert refusal.startswith("ImportError fast-math |")


def test_there_is_no_fallback_once_initialisers_have_run(package):
    package.build("sm90/ops.abi3.so", "-DFAILS")
    [loaded, first, again] = package.run(
        "attempt()\nattempt()\nassert 'kernels.ops' not in sys.modules"
    )
    assert loaded == "loaded sm90/ops.abi3.so"
    assert "registered twice" in first
    assert again == first


def test_a_process_gets_one_variant(package):
    code = """
from concurrent.futures import ThreadPoolExecutor
calls = ThreadPoolExecutor(8).map(lambda _: archload.import_variant("ops", ROOT), range(8))
[module] = set(calls)
assert attempt(root=ROOT + "/.", device=0) is module
attempt(precise=True)
"""
    [*first, refusal] = package.run(code)
    assert first == only("sm90/ops.abi3.so")
    assert refusal.startswith("ImportError fast-math disabled |")
    assert refusal.endswith("in the first import.")


def test_two_packages_can_use_one_name(package):
    package.build("other/sm90/ops.so")
    code = """
first = attempt("ops")
attempt("ops", ROOT + "/nothing")
attempt("ops", ROOT + "/other")
assert sys.modules["ops"] is first
"""
    lines = package.run(code)
    assert lines[2].startswith("ModuleNotFoundError |")
    assert lines[3:] == only("other/sm90/ops.so")


def test_dependencies_come_from_pip_and_from_the_process(empty, tmp_path):
    (tmp_path / "empty.c").touch()
    libraries = [
        compile_library(path, tmp_path / "empty.c", f"-Wl,-soname,{path.name}")
        for path in (empty.site / "nvidia/cublas/lib/libcublas.so.12", tmp_path / "libc10.so")
    ]
    empty.build("sm90/ops.so", *libraries)
    code = f"attempt()\nimport ctypes\nctypes.CDLL({str(libraries[1])!r})\nattempt()"
    [refusal, *rest] = empty.run(code)
    assert "needs libc10.so" in refusal
    assert refusal.endswith("Import torch first.")
    assert rest == only("sm90/ops.so")


@pytest.mark.parametrize(
    ("name", "root", "options"),
    [
        ("ops.abi3.so", ".", {}),
        ("a/b", ".", {}),
        ("a..b", ".", {}),
        ("ops", [], {}),
        ("ops", ".", {"variant": "hopper"}),
    ],
)
def test_bad_arguments_are_named(name, root, options):
    with pytest.raises(archload.InvalidArgumentError, match=r"suffixes|a/b|a\.\.b|root|hopper"):
        archload.import_variant(name, root, **options)
