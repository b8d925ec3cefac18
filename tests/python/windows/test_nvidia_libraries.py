"""The real NVRTC, nvJitLink and NVVM of CUDA 12 and 13, installed from their wheels."""

import shutil
from pathlib import Path

import pytest
from windows_support import FAR_NAME, SITE_PACKAGES

from support import run_python

DRIVERS = {12: "12090", 13: "13000"}
FILES = {
    12: {
        "nvrtc": "nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll",
        "nvJitLink": "nvidia/nvjitlink/bin/nvJitLink_120_0.dll",
        "nvvm": "nvidia/cuda_nvcc/nvvm/bin/nvvm64_40_0.dll",
    },
    13: {
        "nvrtc": "nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll",
        "nvJitLink": "nvidia/cu13/bin/x86_64/nvJitLink_130_0.dll",
        "nvvm": "nvidia/cu13/bin/x86_64/nvvm64_40_0.dll",
    },
}

FIND = """
for name in "nvrtc", "nvJitLink", "nvvm":
    found = archload.find_cuda_library(name, {options})
    print(found.found_via, found.path)
"""

COMPILE = """
import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p, create_string_buffer

def search_path():
    buffer = ctypes.create_unicode_buffer(32768)
    assert ctypes.windll.kernel32.GetEnvironmentVariableW("PATH", buffer, len(buffer))
    return buffer.value

before = search_path()
found = archload.find_cuda_library("nvrtc", load=True, {options})
nvrtc = ctypes.CDLL(found.path.replace("/", "\\\\").rpartition("\\\\")[2])  # by its name alone
major, minor, program, size = c_int(), c_int(), c_void_p(), c_size_t()
assert nvrtc.nvrtcVersion(byref(major), byref(minor)) == 0
source = b'extern "C" __global__ void twice(float* x) {{ x[threadIdx.x] *= 2; }}'
assert nvrtc.nvrtcCreateProgram(byref(program), source, b"twice.cu", 0, None, None) == 0
# Its cache is in the driver, and the stand-in has none.
assert nvrtc.nvrtcCompileProgram(program, 2, (c_char_p * 2)(b"-arch=sm_90", b"--no-cache")) == 0
assert nvrtc.nvrtcGetCUBINSize(program, byref(size)) == 0
cubin = create_string_buffer(size.value)
assert nvrtc.nvrtcGetCUBIN(program, cubin) == 0
assert cubin.raw.startswith(b"\\x7fELF") and b".text.twice" in cubin.raw
for name in "nvJitLink", "nvvm":
    archload.find_cuda_library(name, load=True)
    assert archload.find_cuda_library(name).found_via == "already-loaded"
assert search_path() == before
print(major.value, found.path)
"""


def answers(code, driver, **env):
    done = run_python(code, STAND_IN_GPUS="9.0", STAND_IN_CUDA=DRIVERS[driver], **env)
    pairs = (line.split(" ", 1) for line in done.stdout.splitlines())
    return [(word, Path(path)) for word, path in pairs]


def from_pip(major):
    return [("pip", SITE_PACKAGES / file) for file in FILES[major].values()]


@pytest.mark.parametrize("major", DRIVERS)
def test_the_drivers_version_chooses(major):
    assert answers(FIND.format(options=""), major) == from_pip(major)


def test_a_major_can_be_asked_for():
    assert answers(FIND.format(options="cuda_major=12"), 13) == from_pip(12)


@pytest.mark.parametrize("major", DRIVERS)
def test_cuda_pathfinder_finds_the_same_files(major, tmp_path):
    # It does not ask the driver, so each major gets a site-packages of its own.
    site = tmp_path / "site-packages"
    for file in FILES[major].values():
        folder = Path(file).parent
        if not (site / folder).exists():
            shutil.copytree(SITE_PACKAGES / folder, site / folder, copy_function=link)
    code = f"""
import site, sys
from cuda.pathfinder import load_nvidia_dynamic_lib
site.getsitepackages = lambda: [{str(site)!r}]
sys.path.insert(0, {str(site)!r})
{FIND.format(options="")}
for name in "nvrtc", "nvJitLink", "nvvm":
    print("pip", load_nvidia_dynamic_lib(name).abs_path)
"""
    found = answers(code, major)
    assert found[:3] == found[3:] == [("pip", site / file) for file in FILES[major].values()]


def link(source, target):
    try:
        Path(target).hardlink_to(source)
    except OSError:  # another drive
        shutil.copy(source, target)


@pytest.mark.parametrize("major", DRIVERS)
def test_nvrtc_compiles_a_kernel_and_path_is_unchanged(major):
    expected = [(str(major), SITE_PACKAGES / FILES[major]["nvrtc"])]
    assert answers(COMPILE.format(options=""), major) == expected


def test_nvrtc_works_from_a_folder_in_any_script(tmp_path):
    site = tmp_path / FAR_NAME
    folder = Path(FILES[12]["nvrtc"]).parent
    shutil.copytree(SITE_PACKAGES / folder, site / folder, copy_function=link)
    found = answers(COMPILE.format(options=f"site_packages={str(site)!r}"), 12)
    assert found == [("12", site / FILES[12]["nvrtc"])]


def test_a_loaded_copy_wins_over_the_drivers_version():
    older = SITE_PACKAGES / FILES[12]["nvrtc"]
    code = f"import ctypes\nctypes.CDLL({str(older)!r})\n{FIND.format(options='')}"
    assert answers(code, 13)[0] == ("already-loaded", older)
