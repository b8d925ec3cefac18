"""Each layout goes through every command and function that picks a file, and all must agree."""

import json
import os
import subprocess
import sysconfig

import pytest

import archload
from support import HERE, run_python
from test_import_variant import compile_library

OWN_SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")


class Layout:
    """Builds files that are Python modules and, with `as_plugins`, plugins too."""

    def __init__(self, root, as_plugins):
        self.root, self.as_plugins = root, as_plugins

    def module(self, relative, *flags, name="ops", sass=None):
        sources = [HERE / "plugins" / "extension.c", "-I", sysconfig.get_path("include")]
        defines = [f"-DNAME={name}", f'-DLABEL="{relative}"', "-DQUIET"]
        if self.as_plugins:
            defines += [f'-DPLUGIN="{name}"', "-I", archload.include_dir()]
        if sass:
            defines.append(f"-DSASS={sass}")
        return compile_library(self.root / relative, *sources, *defines, *flags)

    def kernels(self, relative, sass, *flags):
        soname = f"-Wl,-soname,{os.path.basename(relative)}"
        return self.module(relative, soname, *flags, name="kernels", sass=sass)


def like_sgl_kernel(files):
    files.module("sm90/ops.so", sass=90)
    files.module("sm100/ops.so", sass=120)
    return {"9.0": "sm90/ops.so", "12.0": "sm100/ops.so", "8.0": None}


def only_a_rescue_has_the_code(files):
    files.module("sm100/ops.so", sass=100)
    files.module("sm80/ops.so", sass=120)
    return {"12.0": "sm80/ops.so"}


def thin_over_bundled_kernels(files):
    kernels = files.kernels("libs/libkernels.so", 90)
    files.module("sm100/ops.so", kernels, "-Wl,-rpath,$ORIGIN/../libs")
    files.module("generic/ops.so", sass=120)
    return {"12.0": "generic/ops.so", "9.0": "sm100/ops.so", "8.0": None}


def kernels_two_libraries_down(files):
    kernels = files.kernels("libs/libkernels.so", 90)
    middle = files.kernels("libs/libmiddle.so", None, kernels, "-Wl,-rpath,$ORIGIN")
    files.module("sm100/ops.so", middle, "-Wl,-rpath,$ORIGIN/../libs")
    return {"12.0": None, "9.0": "sm100/ops.so"}


def own_kernels_count_before_bundled_ones(files):
    kernels = files.kernels("libs/libkernels.so", 90)
    files.module("sm100/ops.so", kernels, "-Wl,-rpath,$ORIGIN/../libs", sass=120)
    return {"12.0": "sm100/ops.so", "9.0": None}


def nvidias_libraries_say_nothing(files):
    blas = files.kernels("libs/libcublas-0a1b2c3d.so.12", 90)
    files.module("sm100/ops.so", blas, "-Wl,-rpath,$ORIGIN/../libs")
    return {"12.0": "sm100/ops.so"}


def a_truncated_file_and_a_truncated_dependency(files):
    kernels = files.kernels("sm90/libkernels.so", 90)
    files.module("sm90/ops.so", kernels, "-Wl,-rpath,$ORIGIN", sass=90)
    for path in kernels, files.module("sm90a/ops.so", sass=90):
        path.write_bytes(path.read_bytes()[:5000])
    files.module("generic/ops.so", sass=90)
    return {"9.0": "generic/ops.so"}


def tagged_with_cuda(files):
    files.module("sm90/ops.cu12.abi3.so", sass=90)
    files.module("sm90/ops.cu13.abi3.so", sass=90)
    return {"9.0": "sm90/ops.cu13.abi3.so"}


def a_stranger_comes_first(files):
    files.module("sm90/ops.abi3.so", name="stranger", sass=90)
    files.module("generic/ops.abi3.so", sass=90)
    return {"9.0": "generic/ops.abi3.so"}


def no_module_at_all(files):
    files.module("sm90/ops.abi3.so", "-DPyInit_other=no_entry", name="other", sass=90)
    return {"9.0": None}


def several_of_pythons_suffixes(files):
    for name in "sm90/ops.so", "sm90/ops.abi3.so", "sm100/ops.abi3.so", f"sm100/ops{OWN_SUFFIX}":
        files.module(name, sass=90 if "sm90" in name else 100)
    return {"9.0": "sm90/ops.abi3.so", "10.0": f"sm100/ops{OWN_SUFFIX}"}


LAYOUTS = [
    like_sgl_kernel,
    only_a_rescue_has_the_code,
    thin_over_bundled_kernels,
    kernels_two_libraries_down,
    own_kernels_count_before_bundled_ones,
    nvidias_libraries_say_nothing,
    a_truncated_file_and_a_truncated_dependency,
    tagged_with_cuda,
    a_stranger_comes_first,
    no_module_at_all,
]
# A plugin's names have their own order, which Python's rules do not change.
CASES = [(layout, as_plugins) for layout in LAYOUTS for as_plugins in (True, False)]
CASES.append((several_of_pythons_suffixes, False))

IMPORT = """
try:
    print(archload.import_variant("ops", {root!r}).__file__)
except ImportError:
    pass
"""


@pytest.mark.parametrize(("layout", "as_plugins"), CASES)
def test_everything_picks_the_same_file(tmp_path, two_fake_gpus, layout, as_plugins):
    root = tmp_path.resolve() / "kernels"
    for gpu, expected in layout(Layout(root, as_plugins)).items():
        machine = {**two_fake_gpus, "STAND_IN_GPUS": gpu}

        def command(*arguments, machine=machine):
            environment = {key: str(value) for key, value in machine.items() if value}
            line = [archload.command_path(), *map(str, arguments), "--json"]
            return json.loads(subprocess.run(line, env=environment, capture_output=True).stdout)

        audit = command("audit", root, "--gpu", gpu, "--require", f"ops={gpu}")
        by_tag = {one["tag"]: one["gpus"] for one in audit["selection"] if one["module"] == "ops"}
        gpus = by_tag.get(OWN_SUFFIX.split(".")[1]) or by_tag[None]
        audited = gpus["sm" + gpu.replace(".", "")]
        foreign = [] if as_plugins else ["--foreign"]
        winners = {
            "audit": audited and str(root / audited["path"]),
            "explain": command("explain", "ops", "--root", root, *foreign)["chosen"],
            "import": run_python(IMPORT.format(root=str(root)), **machine).stdout.strip() or None,
        }
        if as_plugins:
            winners["load"] = command("load", "ops", "--root", root)["chosen"]
        assert winners == dict.fromkeys(winners, expected and str(root / expected)), gpu
