"""Opening plugins, their reports and errors, and the functions that need no plugin."""

import copy
import json
import os
import pickle
import re
import shutil
import sys
import threading
import time

import numpy as np
import pytest

import archload
from support import REVERSE_SOURCE, SUFFIX, WINDOWS, needs_a_compiler, run, run_python

PROBE = f"probe{SUFFIX}"


@pytest.fixture
def damaged_root(tmp_path, probe_root):
    """sm100/ holds an empty file, and generic/ a good one."""
    root = tmp_path / ("a root Я核🚀" if WINDOWS else os.fsdecode(b"a root \xff"))
    for folder in "sm100", "generic":
        (root / folder).mkdir(parents=True)
    (root / "sm100" / PROBE).touch()
    shutil.copy(probe_root / PROBE, root / "generic")
    return root


def test_importing_and_opening_load_no_framework_and_no_driver(two_fake_gpus):
    code = """
        import sys
        assert not {"logging", "json", "numpy", "torch", "cupy"} & set(sys.modules)
        import archload.ops
        archload.open("common_ops").rmsnorm
        assert not {"numpy", "torch", "cupy"} & set(sys.modules)
        if sys.platform == "win32":
            import ctypes
            assert not ctypes.windll.kernel32.GetModuleHandleW("nvcuda.dll")
        else:
            assert "libcuda" not in open("/proc/self/maps").read()
    """
    run_python(code, **two_fake_gpus)


def test_a_report_lists_every_candidate(damaged_root):
    plugin = archload.open("probe", roots=[damaged_root])
    report = plugin.report("cpu")
    assert plugin.available("cpu")
    assert [(each.variant, each.tier, each.verdict) for each in report.candidates] == [
        ("sm100", "arch", "not-a-library"),
        ("generic", "generic", "ok"),
    ]
    assert report.chosen.path == str(damaged_root / "generic" / PROBE)
    assert "not-a-library" in str(report)
    assert json.loads(report.json())["candidates"][0]["verdict"] == "not-a-library"


def test_strict_stops_a_fallback_and_the_error_survives_pickling(damaged_root):
    with pytest.raises(archload.UnusableError, match="empty") as caught:
        archload.open("probe", roots=damaged_root, strict=True).load("cpu")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (archload.UnusableError, str(caught.value))
    assert copy.report.candidates[0].verdict == "not-a-library"


def test_required_ops_pass_a_variant_over(probe_root):
    assert archload.open("probe", roots=probe_root, required_ops="echo").available("cpu")
    report = archload.open("probe", roots=probe_root, required_ops=["echo", "gone"]).report("cpu")
    assert (report.chosen, report.candidates[0].verdict) == (None, "missing-op")


def test_precise_and_variant_change_the_choice(tmp_path, probe_root):
    for folder in "sm90", "sm100", "generic":
        shutil.copytree(probe_root, tmp_path / folder)
    fast = (tmp_path / "sm90" / PROBE).read_bytes().replace(b"=precise\0", b"=fast\0\0\0\0")
    (tmp_path / "sm90" / PROBE).write_bytes(fast)

    def choice(**options):
        return archload.open("probe", roots=tmp_path, **options).explain("sm90").chosen.variant

    assert (choice(), choice(precise=True), choice(variant="generic")) == (
        "sm90",
        "sm100",
        "generic",
    )


def test_explain_takes_a_driver(probe):
    assert probe.explain("sm80", "11.8").candidates[0].verdict == "driver-too-old"
    with pytest.raises(ValueError, match="radeon"):
        probe.explain("radeon")


def test_a_missing_plugin_fails_on_use_and_not_on_opening(tmp_path):
    plugin = archload.open("nowhere", roots=tmp_path)
    assert not plugin.available("cpu")
    assert "report" in dir(plugin)
    with pytest.raises(archload.NotFoundError, match=re.escape(str(tmp_path))):
        plugin.anything(np.zeros(1))


def test_a_missing_op_is_an_attribute_error(probe):
    assert not hasattr(probe, "gone")
    with pytest.raises(archload.NoSuchOpError, match=r"no op 'gone'.*echo"):
        probe.op("gone")(np.zeros(1))


@pytest.mark.parametrize("name", ["a/b", "", "a\0b"])
def test_a_wrong_name_is_refused(name):
    with pytest.raises(archload.InvalidArgumentError):
        archload.open(name)


@pytest.mark.parametrize("device", ["gpu", "cuda:x", "cuda:-1", -1, True, 1.0, 2**40])
def test_a_wrong_device_is_named(probe, device):
    with pytest.raises(archload.InvalidArgumentError, match="is not a device"):
        probe.available(device)


def test_each_gpu_has_its_own_report(probe_root, two_fake_gpus):
    code = """
        import pytest
        probe = archload.open("probe")
        assert (archload.gpu_count(), archload.gpu_capability(1)) == (2, (12, 0))
        assert "12.0" in str(probe.report("cuda:1")) and "9.0" in str(probe.report())
        assert probe.available(1) and not probe.available(2)
        with pytest.raises(archload.NoSuchDeviceError):
            probe.load(2)
    """
    run_python(code, ARCHLOAD_PATH=probe_root, **two_fake_gpus)


@needs_a_compiler
def test_source_for_the_cpu_alone_works_on_a_machine_with_gpus(tmp_path, two_fake_gpus):
    (tmp_path / "seven.cpp").write_text("""
        #include <archload/plugin.hpp>
        int64_t get(const archload::Context&) { return 7; }
        ARCHLOAD_PLUGIN(seven, "1")
        ARCHLOAD_OP(get, "")
    """)
    code = """
        seven = archload.open("seven")
        assert seven.get.on("cpu")() == 7 and seven._fingerprint() and not seven.available()
    """
    run_python(code, ARCHLOAD_PATH=tmp_path, **two_fake_gpus)


@needs_a_compiler
def test_sources_are_built_with_their_flags_and_without_the_gil(tmp_path, monkeypatch):
    # This compiler goes on only when a Python thread has answered it.
    compiler = tmp_path / "c++"
    compiler.write_text(
        f"#!/bin/sh\ntouch '{tmp_path}/asked'\n"
        f"for i in $(seq 200); do [ -e '{tmp_path}/answered' ] && exec c++ \"$@\"; sleep .1; done\n"
        "exit 1\n"
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))

    def answer():
        while not (tmp_path / "asked").exists():
            time.sleep(0.01)
        (tmp_path / "answered").touch()

    threading.Thread(target=answer, daemon=True).start()
    (tmp_path / "offset.h").write_text("#define OFFSET 10\n")
    source = tmp_path / "main.cu"
    source.write_text(
        "#include <offset.h>\n#ifdef WANTED\n" + REVERSE_SOURCE.read_text() + "#endif"
    )
    plugin = archload.open("reverse", sources=source, include_dirs=tmp_path, flags="-DWANTED")
    vector = np.arange(3, dtype=np.float32)
    plugin.op("reverse")(vector)
    assert vector.tolist() == [12, 11, 10]
    assert (tmp_path / "answered").exists()


@needs_a_compiler
def test_jit_can_be_switched_off():
    assert archload.open("reverse", roots=REVERSE_SOURCE.parent).available("cpu")
    assert not archload.open("reverse", roots=REVERSE_SOURCE.parent, jit=False).available("cpu")


@needs_a_compiler
def test_cuda_libraries_are_found_in_the_interpreters_site_packages(tmp_path, monkeypatch):
    soname = "libnvjpeg.so.99"
    library = tmp_path / "site-packages" / "nvidia" / "cu13" / "lib" / soname
    library.parent.mkdir(parents=True)
    flags = ["-shared", "-Wl,--no-as-needed", f"-Wl,-soname,{soname}"]
    run("cc", *flags, "-x", "c", os.devnull, "-o", library)
    assert archload.find_cuda_library(soname) is None
    named = archload.find_cuda_library(soname, site_packages=tmp_path / "site-packages")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "site-packages")])
    assert archload.find_cuda_library(soname) == named
    assert named.path == str(library)
    assert "pip" in named.found_via


@needs_a_compiler
def test_cuda_libraries_are_found_in_a_pip_target_on_the_path(tmp_path, monkeypatch):
    soname = "libnvjpeg.so.98"
    library = tmp_path / "nvidia" / "cu13" / "lib" / soname
    library.parent.mkdir(parents=True)
    run("cc", "-shared", "-Wl,--no-as-needed", "-x", "c", os.devnull, "-o", library)
    monkeypatch.syspath_prepend(tmp_path)
    assert archload.find_cuda_library(soname).path == str(library)
    monkeypatch.chdir(tmp_path)
    assert archload.find_cuda_library(soname) is None


def test_inspect_reads_a_manifest(probe_root):
    assert archload.inspect(probe_root / PROBE)["manifest"]["name"] == "probe"
    with pytest.raises(archload.Error, match="conftest"):
        archload.inspect(REVERSE_SOURCE.parent.parent / "conftest.py")


def test_the_module_runs_the_command():
    assert run(sys.executable, "-m", "archload", "--version").stdout.strip() == archload.__version__


def test_a_fallback_logs_one_warning(damaged_root, caplog):
    plugin = archload.open("probe", roots=damaged_root)
    for _ in range(2):
        plugin.observe(np.zeros(1))
    assert [(each.name, each.levelname) for each in caplog.records] == [("archload", "WARNING")]
    assert "falls back" in caplog.text


def test_the_loggers_level_shows_each_step(probe_root, caplog):
    with caplog.at_level("DEBUG", logger="archload"):
        archload.open("probe", roots=probe_root).load("cpu")
    assert str(probe_root / PROBE) in caplog.text


@pytest.mark.parametrize(
    ("level", "warns", "shows_steps"), [(None, 1, False), ("off", 0, False), ("debug", 1, True)]
)
def test_the_environment_sets_the_level(damaged_root, level, warns, shows_steps):
    code = "archload.open('probe').load('cpu')"
    log = run_python(code, ARCHLOAD_PATH=damaged_root, ARCHLOAD_LOG=level).stderr
    assert (log.count("falls back"), len(log.splitlines()) > 1) == (warns, shows_steps)


def test_threads_that_load_and_log_together_do_not_deadlock(damaged_root):
    code = """
        import logging, threading, time, numpy
        class Slow(logging.Handler):
            def emit(self, record):
                time.sleep(0.01)
        logging.basicConfig(level="DEBUG", handlers=[Slow()])
        probe, outs = archload.open("probe"), numpy.zeros((16, 5))
        threads = [threading.Thread(target=lambda o=o: probe.echo(o, 1)) for o in outs]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        assert outs[:, 0].all()
    """
    run_python(code, ARCHLOAD_PATH=damaged_root)


def test_targets_and_variants_as_python_gives_them(probe, probe_root):
    assert "Target: sm90 (simulated, driver for CUDA 12.8)" in str(probe.explain((9, 0), 12.8))
    assert "forced" in str(archload.open("probe", roots=probe_root, variant=90).explain("sm90"))
    with pytest.raises(archload.InvalidArgumentError, match="5 is not a string, a path"):
        archload.open("probe", roots=5)


def test_ops_survive_copying_and_pickling_with_their_options():
    op = archload.open("common_ops", required_ops="rmsnorm").rmsnorm
    for twin in copy.deepcopy(op), pickle.loads(pickle.dumps(op)):
        out = np.zeros((1, 2), np.float32)
        twin(out, np.full((1, 2), 3, np.float32), np.array([1, 2], np.float32), 0.0)
        np.testing.assert_allclose(out, [[1, 2]], rtol=1e-6)
    demanding = archload.open("common_ops", required_ops="absent")
    assert not pickle.loads(pickle.dumps(demanding)).available("cpu")
