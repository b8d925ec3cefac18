"""A plugin in C, against plugin.h alone, whose ops return tensors."""

import json
import os
import pydoc
import subprocess

import numpy as np
import pytest

import archload
from support import HERE, run


def compile_c(name, output, *flags):
    output.parent.mkdir(exist_ok=True)
    strict = "-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"
    source = HERE / "plugins" / name
    run(
        os.environ.get("CC", "cc"),
        *strict,
        "-I",
        archload.include_dir(),
        source,
        "-o",
        output,
        *flags,
    )


def build_variant(folder, *flags):
    # Nothing points to the records of what an op returns, and they must outlast this.
    pruning = "-O2", "-fdata-sections", "-Wl,--gc-sections"
    compile_c("in_c.c", folder / "in_c.so", "-shared", "-fPIC", *pruning, *flags)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("in_c")
    build_variant(folder / "generic")
    return folder


def test_c_calls_it(root, tmp_path):
    host = archload.library_dir()
    compile_c("calls_in_c.c", tmp_path / "caller", f"-L{host}", "-larchload", f"-Wl,-rpath,{host}")
    assert run(tmp_path / "caller", env={"ARCHLOAD_PATH": root}).stdout == "0 3 total 7, 2 others\n"


def test_python_calls_it(root):
    ops, x = archload.open("in_c", roots=root), np.array([3, -1, 0, 4], np.float32)
    assert ops.square(x[::-1]).tolist() == [16, 0, 1, 9]
    places, total, others = ops.above(x, -0.5)
    assert (places.tolist(), places.dtype, total.tolist(), others) == ([0, 2, 3], np.int64, 7, 1)
    assert ops.above(x, 9)[0].shape == (0,)
    given = np.zeros(2, np.int64)
    assert ops.above(x, places=given)[0] is given
    assert given.tolist() == [0, 3]
    with pytest.raises(archload.InvalidArgumentError, match=r"'places' must be int64\[1\], not"):
        ops.above(x, 3, places=given)
    assert "Each element times itself." in pydoc.render_doc(ops.square)


def test_pytorch_gets_its_gradient(root, torch):
    plugin = archload.open("in_c", roots=root)
    for ops in plugin, archload.torch.register(plugin):
        x = torch.tensor([3.0, -1], requires_grad=True)
        ops.square(x).sum().backward()
        assert x.grad.tolist() == [6, -2]
        places, total, others = ops.above(x.detach())
        assert (places.tolist(), total.item(), others) == ([0], 3, 1)


@pytest.mark.parametrize("error", [0, 1])
def test_verify_compares_what_it_returns(root, tmp_path, error):
    build_variant(tmp_path / "sm90", f"-DPLACE_ERROR={error}")
    roots = "--root", root, "--root", tmp_path
    command = archload.command_path(), "verify", "in_c", *roots, "--json"
    done = subprocess.run(command, capture_output=True, text=True)
    report = json.loads(done.stdout)
    assert (done.returncode, report["compared"], report["failed"]) == (error, 2, error)
    assert ("places" in done.stdout) == bool(error)
