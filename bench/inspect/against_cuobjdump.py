"""Checks `archload inspect` against `cuobjdump -lelf -lptx`, and compares their time and memory."""

import argparse
import json
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Images = Counter[tuple[str, str]]


@dataclass
class Run:
    output: str
    seconds: float
    cpu_seconds: float


def timed(command: list[str]) -> Run:
    def cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start, cpu_start = time.perf_counter(), cpu_seconds()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return Run(done.stdout, time.perf_counter() - start, cpu_seconds() - cpu_start)


def peak_megabytes(command: list[str]) -> float:
    # Through GNU time, as a child of this process would start with Python's memory to its name.
    with tempfile.NamedTemporaryFile("r") as record:
        timed(["time", "--quiet", "--format=%M", f"--output={record.name}", *command])
        return int(record.read()) * 1024 / 1e6


def images_by_archload(output: str) -> Images:
    images: Images = Counter()
    for group in json.loads(output)["images"]:
        # cuobjdump prints an f image without its suffix.
        images[group["kind"], group["arch"].removesuffix("f")] += group["count"]
    return images


def images_by_cuobjdump(output: str) -> Images:
    found = re.findall(r"sm_(\d+a?)f?\.(cubin|ptx)$", output, re.MULTILINE)
    return Counter(("sass" if kind == "cubin" else "ptx", arch) for arch, kind in found)


def compare(library: Path, archload: str, cuobjdump: str, rounds: int) -> bool:
    ours = [archload, "inspect", "--json", str(library)]
    theirs = [cuobjdump, "-lelf", "-lptx", str(library)]
    # These two runs also bring the file into the page cache.
    their_memory, our_memory = peak_megabytes(theirs), peak_megabytes(ours)
    pairs = [(timed(ours), timed(theirs)) for _ in range(rounds)]
    our_time, their_time = (
        statistics.median(pair[side].seconds for pair in pairs) for side in (0, 1)
    )
    found, expected = (
        images_by_archload(pairs[0][0].output),
        images_by_cuobjdump(pairs[0][1].output),
    )
    verdict = "the same"
    if found != expected:
        verdict = f"DIFFERENT: extra {dict(found - expected)}, missing {dict(expected - found)}"
    print(f"{library.name}: {expected.total()} images, {verdict}")
    print(f"  cuobjdump {their_time * 1e3:9.1f} ms {their_memory:7.1f} MB")
    print(f"  archload  {our_time * 1e3:9.1f} ms {our_memory:7.1f} MB", end="")
    print(f"   {their_time / our_time:.0f} times as fast")
    return found == expected


def main(
    description: str | None,
    compare: Callable[[Path, str, str, int], bool],
    takes_folders: bool = False,
) -> int:
    parser = argparse.ArgumentParser(description=description)
    default = [Path("/usr/local/cuda/lib64/libcublasLt.so.13")]
    parser.add_argument("libraries", nargs="*", type=Path, default=default)
    parser.add_argument("--archload", default=str(Path(__file__).parents[2] / "build/bin/archload"))
    parser.add_argument("--cuobjdump", default="cuobjdump")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for program in args.archload, args.cuobjdump, "time":
        if shutil.which(program) is None:
            parser.error(f"the program {program} was not found")
    for library in args.libraries:
        if not (library.is_file() or (takes_folders and library.is_dir())):
            parser.error(f"{library} is not a file")
    rounds = max(args.rounds, 1)
    same = [compare(path, args.archload, args.cuobjdump, rounds) for path in args.libraries]
    return 0 if all(same) else 1


if __name__ == "__main__":
    sys.exit(main(__doc__, compare))
