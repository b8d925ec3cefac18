"""Cubins, PTX and fatbins in a plugin, launched by name."""

import json
import shutil
import subprocess
import sys

import pytest

import archload
from support import HERE, run, run_python

PROJECT = HERE / "plugins" / "by_name"
NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
pytestmark = pytest.mark.skipif(sys.platform != "linux" or not NVCC, reason="it takes nvcc")


def command(*words):
    return json.loads(run(archload.command_path(), *words, "--json").stdout)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my images")
    for kind, arch in ("ptx", "compute_75"), ("cubin", "sm_90a"):
        run(NVCC, f"-{kind}", f"-arch={arch}", PROJECT / "kernel.cu", "-o", folder / f"a.{kind}")
    code = "-gencode=arch=compute_80,code=sm_80"
    run(NVCC, "-fatbin", code, PROJECT / "kernel.cu", "-o", folder / "a.fatbin")
    return [folder / f"a.{kind}" for kind in ("ptx", "cubin", "fatbin")]


@pytest.fixture(scope="module")
def root(images):
    build = images[0].parent / "build"
    settings = f"archload_DIR={archload.cmake_dir()}", "IMAGES=" + ";".join(map(str, images))
    run("cmake", PROJECT, "-B", build, "-DARCHLOAD_CUDA=OFF", *(f"-D{s}" for s in settings))
    run("cmake", "--build", build)
    return build / "lib" / "archload"


def test_explain_audit_and_slim_see_the_images(root, tmp_path):
    def verdict(root, gpu):
        return archload.open("by_name", roots=root).explain(gpu).candidates[0].detail

    assert "SASS for sm90" in verdict(root, "sm90") and "PTX" in verdict(root, "sm120")
    assert "only SASS 80, 90a and PTX 75" in verdict(root, "sm70")
    assert command("audit", root, "--require", "sm75,sm80,sm90a")["problems"] == []
    assert "libcuda" not in run("readelf", "-d", root / "generic" / "by_name.so").stdout
    command("slim", root, "--gpu", "sm90", "--best", "--output", tmp_path / "slim")
    assert "only SASS 90a" in verdict(tmp_path / "slim", "sm80")


def test_the_driver_gets_the_launch(root, two_fake_gpus, tmp_path):
    code = f"""
        import pytest
        from producers import Exchanged
        ops, out = archload.open("by_name", roots={str(root)!r}), Exchanged((2, 0))
        ops.tell(out, blocks=8, shared_bytes=200_000, cluster=4, dependent=True)
        ops.tell(out, blocks=0)
        ops.tell(Exchanged((2, 1)))
        print(out.array.ctypes.data)
        with pytest.raises(archload.OpFailedError, match="8 bytes as its argument 3, .* given 4"):
            ops.wrong_size(out)
        with pytest.raises(archload.OpFailedError, match="looking for the kernel missing"):
            ops.wrong_name(out)
        with pytest.raises(ValueError, match="-1 for its grid"):
            ops.tell(out, blocks=-1)
        with pytest.raises(archload.Error, match="CPU"):
            ops.tell(Exchanged())
    """
    log = tmp_path / "launches"
    gpus = {**two_fake_gpus, "STAND_IN_GPUS": "9.0,8.0"}
    address = int(run_python(code, STAND_IN_LAUNCHES=log, **gpus).stdout)
    first, second = map(json.loads, log.read_text().splitlines())
    arguments = [int.from_bytes(bytes.fromhex(each), "little") for each in first["arguments"]]
    assert arguments == [address, 7, 200_000]
    assert (first["grid"], first["block"], first["shared"]) == ([8, 1, 1], [32, 1, 1], 200_000)
    assert first["attributes"] == {"4": 4, "5": 1, "6": 1}
    assert (first["device"], first["arch"], first["stream"]) == (0, 90, 1000)
    assert (second["device"], second["arch"], second["attributes"]) == (1, 80, {})


def test_it_runs(root, cuda_torch):
    is_hopper = cuda_torch.cuda.get_device_capability() == (9, 0)
    how = {"shared_bytes": 200_000, "cluster": 16, "dependent": True} if is_hopper else {}
    out = cuda_torch.zeros(2, dtype=cuda_torch.int32, device="cuda")
    archload.open("by_name", roots=root).tell(out, blocks=16, **how)
    assert out.tolist() == [16 * is_hopper, 7]


def test_a_fatbin_has_the_bytes_that_nvidias_tool_writes(images, tmp_path):
    fatbinary = shutil.which("fatbinary", path=NVCC.removesuffix("nvcc"))
    image = f"--image3=kind=elf,sm=90a,file={images[1]}"
    run(fatbinary, "-64", "--compress=false", f"--create={tmp_path / 'theirs'}", image)
    assert command("fatbin", images[1], "-o", tmp_path / "ours")["images"] == ["sass 90a"]
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


def test_what_makes_no_fatbin_is_named(images, tmp_path):
    def complaint(*files, output=tmp_path / "out"):
        words = [archload.command_path(), "fatbin", *files, "-o", output]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode != 0 and not (tmp_path / "out").exists()
        return done.stderr

    (tmp_path / "cut.cubin").write_bytes(images[1].read_bytes()[:300])
    assert "are both sass 90a" in complaint(images[1], images[1])
    assert "cut.cubin is truncated" in complaint(tmp_path / "cut.cubin")
    assert "is not one cubin, PTX file or fatbin" in complaint(archload.command_path())
    assert "is also the output" in complaint(images[1], output=images[1])
