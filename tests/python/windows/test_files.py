"""The package's own files, paths as Windows spells them, and plugins from other tools."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from windows_support import FAR_NAME

import archload
from support import prebuilt, run, run_python

RMSNORM = """
import numpy, archload.ops
x, weight = numpy.full((1, 2), 3, numpy.float32), numpy.array([1, 2], numpy.float32)
print(archload.ops.rmsnorm(x, weight, eps=0.0).tolist())
print(archload.open("common_ops").report("cpu").chosen.path)
"""


def test_the_package_works_from_a_folder_in_any_script(tmp_path):
    built, copy = Path(archload.__file__).parent, tmp_path / FAR_NAME / "archload"
    plugin = "lib/archload/generic/common_ops.dll"
    for file in [*built.glob("*.py*"), built / "bin/archload.dll", built / plugin]:
        target = copy / file.relative_to(built)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
    result, path = run_python(RMSNORM, PYTHONPATH=copy.parent).stdout.splitlines()
    assert (result, Path(path)) == ("[[1.0, 2.0]]", copy / plugin)


def test_a_list_of_roots_that_python_sets_is_seen(tmp_path, probe_root, monkeypatch):
    root = shutil.copytree(probe_root, tmp_path / FAR_NAME)
    monkeypatch.setenv("ARCHLOAD_PATH", f"{tmp_path / 'absent'};{root.as_posix().upper()}")
    probe = archload.open("probe")
    probe.load("cpu")
    assert Path(probe.report("cpu").chosen.path).samefile(root / "probe.dll")
    assert "probe" in archload.list_plugins()


def test_the_module_passes_on_the_commands_output_and_status(tmp_path):
    command = [sys.executable, "-m", "archload", "inspect", tmp_path / f"{FAR_NAME}.dll"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 1
    assert f"{FAR_NAME}.dll" in done.stdout + done.stderr


def test_a_plugin_with_microsofts_abi_is_read_and_called():
    assert archload.inspect(prebuilt("msvc") / "c_plugin.dll")["manifest"]["name"] == "c_plugin"
    y = np.ones(3, np.float32)
    archload.open("c_plugin", roots=prebuilt("msvc")).axpy(y, np.arange(3, dtype=np.float32), a=2)
    assert y.tolist() == [1, 3, 5]


def test_an_application_runs_in_its_build_tree_and_wherever_it_is_moved(tmp_path):
    moved = shutil.copytree(prebuilt("shipped"), tmp_path / FAR_NAME)
    for tree in prebuilt("application") / "hello.archload", moved:
        assert sorted(file.relative_to(tree).as_posix() for file in tree.rglob("*.dll")) == [
            "bin/archload.dll",
            "lib/archload/generic/c_plugin.dll",
            "lib/archload/generic/common_ops.dll",
        ]
        assert run(tree / "bin/hello.exe").stdout == "1 -2 3 -4\n"


def test_a_stripped_plugin_keeps_every_record():
    whole = archload.open("returning_ops", roots=prebuilt("returning_ops"))
    stripped = archload.open("returning_ops", roots=prebuilt("stripped"))
    assert stripped.ops("cpu") == whole.ops("cpu")
    assert stripped.negate(x=np.ones((1, 2), np.float32)).tolist() == [[-1, -1]]
