"""Slims and splits a copy of the installed PyTorch and NVIDIA libraries, and compares the results
of each with the original's, and the cost of `import torch`. It needs a GPU and 20 GB in TMPDIR."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

PACKAGES = "torch", "nvidia"
IMPORT = """
import time
start = time.perf_counter()
import torch
print(time.perf_counter() - start)
print(*(line.split()[1] for line in open("/proc/self/status") if "RssAnon" in line))
"""
FIRST_KERNEL = "import torch; print(torch.ones(2, device=%r) + 1)"
# Loaded first, this answers for NVML: a machine with these three kinds of GPU.
SEVERAL_GPUS = """
#include "linux/machine.h"
Machine archload_filler_machine_1 = {.asked = 1, .has_gpu = {[80] = 1, [%s] = 1, [120] = 1}};
"""
STARTED = time.perf_counter()


def say(text: str) -> None:
    print(f"[{time.perf_counter() - STARTED:4.0f} s] {text}", flush=True)


def run(*command: object, **variables: object) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)


def length_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) // 10**6


class Experiment:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self.options = options
        self.work = work
        self.original = work / "original"
        self.original.mkdir()
        site = Path(str(metadata.distribution("torch").locate_file("")))
        for package in PACKAGES:
            run("cp", "-a", site / package, self.original).check_returncode()
        self.python(self.original, "-c", "import torch")  # compiles what all copies then share
        say(f"original: {length_of(self.original)} MB")

    def python(
        self, site: Path, *arguments: object, **variables: object
    ) -> subprocess.CompletedProcess[str]:
        return run(sys.executable, *arguments, PYTHONPATH=site, **variables)

    def linked_copy(self, name: str) -> Path:
        run("cp", "-al", self.original, self.work / name).check_returncode()
        return self.work / name

    def slim(self, name: str, *more: str) -> Path:
        site = self.linked_copy(name)
        done = run(
            self.options.archload, "slim", site, "--gpu", self.options.gpu, "--in-place", *more
        )
        say(f"{name}: {length_of(site)} MB {done.stderr}")
        return site

    def split(self, distribution: metadata.Distribution) -> None:
        """Packs its libraries into a wheel again, and splits that."""
        libraries = [
            str(file)
            for file in distribution.files or []
            if file.parts[0] in PACKAGES and ".so" in file.name and "libtorch_cpu" not in file.name
        ]
        if not libraries:
            return
        stem = f"{distribution.name.replace('-', '_')}-{distribution.version}"
        wheel = self.work / f"{stem}-py3-none-linux_x86_64.whl"
        with zipfile.ZipFile(wheel, "w") as archive:
            for library in libraries:
                archive.write(self.original / library, library)
            for name in "METADATA", "WHEEL", "RECORD":
                archive.writestr(f"{stem}.dist-info/{name}", distribution.read_text(name) or "")
        done = run(self.options.archload, "split", wheel, "--json", "-o", self.work / "wheels")
        wheel.unlink()
        outcome = json.loads(done.stdout)
        if "no library with CUDA" not in outcome.get("error", ""):
            say(f"split {stem}: {outcome.get('error') or outcome['notes'][1:]}")
        for index, each in enumerate(outcome.get("wheels", [])):
            pack = Path(each["path"]).name.split("-")[0].rpartition("_")[2] if index else "host"
            run(
                sys.executable,
                "-m",
                "zipfile",
                "-e",
                each["path"],
                self.work / "unpacked" / stem / pack,
            )

    def install(self, name: str, *patterns: str) -> Path:
        site = self.linked_copy(name)
        for pattern in "host", *patterns:
            for folder in (self.work / "unpacked").glob(f"*/{pattern}"):
                run("cp", "-alf", f"{folder}/.", site).check_returncode()
        say(f"{name}: {length_of(site)} MB")
        return site

    def results(
        self, site: Path, *arguments: str, **variables: object
    ) -> tuple[dict[str, str], str]:
        script = Path(__file__).with_name("torch_results.py")
        done = self.python(site, script, "--device", self.options.device, *arguments, **variables)
        if not done.stdout:
            return {}, done.stderr[-1000:]
        found = json.loads(done.stdout.splitlines()[-1])
        foreign = [
            path
            for path in found["mapped"]
            if any(f"site-packages/{name}/" in path for name in PACKAGES)
        ]
        told = [line for line in done.stderr.splitlines() if "pip install" in line]
        return found["results"], "\n".join(told + [f"not the copy: {path}" for path in foreign])

    def compare_imports(self, split: Path) -> None:
        seconds: dict[Path, list[float]] = {self.original: [], split: []}
        memory = {}
        with ThreadPoolExecutor() as pool:
            for _ in range(self.options.rounds):
                runs = pool.map(
                    lambda site: self.python(site, "-c", IMPORT).stdout.split(), seconds
                )
                for site, (taken, private) in zip(seconds, runs, strict=True):
                    seconds[site].append(float(taken))
                    memory[site] = int(private) / 1000
        for site, times in seconds.items():
            say(
                f"import of {site.name}: median {statistics.median(times):.3f} s, "
                f"{min(times):.3f} to {max(times):.3f}; {memory[site]:.1f} MB private"
            )


def main(options: argparse.Namespace, work: Path) -> None:
    lab = Experiment(options, work)
    (work / "several.c").write_text(SEVERAL_GPUS % options.gpu.removeprefix("sm"))
    filler = Path(__file__).parents[2] / "host" / "filler"
    run(
        "cc", "-shared", "-fPIC", "-I", filler, work / "several.c", "-o", work / "several.so"
    ).check_returncode()
    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool:
        splits = pool.map(lab.split, metadata.distributions())
        jobs = {
            "original": pool.submit(lab.results, lab.original),
            "original again": pool.submit(lab.results, lab.original),
            "slimmed": pool.submit(lambda: lab.results(lab.slim("slimmed"))),
            "slimmed, --best": pool.submit(lambda: lab.results(lab.slim("best", "--best"))),
        }
        list(splits)
        every = lab.install("every", "sm*", "other")
        lacking = lab.python(lab.install("lacking"), "-c", FIRST_KERNEL % options.device)
        say("split, without packs:\n" + lacking.stderr)
        jobs |= {
            "split, own packs": pool.submit(lab.results, lab.install("own", options.gpu)),
            "split, all packs": pool.submit(lab.results, every),
            "split, merged": pool.submit(lab.results, every, LD_PRELOAD=work / "several.so"),
            "split, forked": pool.submit(lab.results, every, "--forked"),
            # Else both the original and this would spend minutes on PTX that no case uses.
            "split, eager": pool.submit(
                lab.results, every, CUDA_MODULE_LOADING="EAGER", CUDA_DISABLE_PTX_JIT=1
            ),
        }
        expected, remarks = jobs["original"].result()
        if not expected:
            sys.exit(remarks)
        say(
            f"the original fails: { {k: v for k, v in expected.items() if v.startswith('failed')} }"
        )
        for name, job in jobs.items():
            results, remarks = job.result()
            wrong = {
                case: results.get(case) for case in expected if results.get(case) != expected[case]
            }
            same = len(expected) - len(wrong)
            say(f"{name}: {same} of {len(expected)} the same {list(wrong.items())[:4]}")
            print(remarks)
    lab.compare_imports(every)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--archload", default="archload")
    parser.add_argument("--gpu", default="sm90", help="this machine's")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rounds", type=int, default=15, help="of the imports")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
