"""Checks the names from `archload audit --kernels` against cuobjdump's, and compares their time."""

import argparse
import json
import re
import resource
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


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


def kernels_by_cuobjdump(library: Path, cuobjdump: str) -> set[str]:
    symbols = timed([cuobjdump, "-symbols", str(library)]).output
    names = set(re.findall(r"^(?:STT_)?FUNC .*ENTRY +(\S+)$", symbols, re.MULTILINE))
    ptx = timed([cuobjdump, "-ptx", str(library)]).output
    return names | set(re.findall(r"^(?!\.extern).*\.entry ([^\s(]+)", ptx, re.MULTILINE))


def compare(library: Path, archload: str, cuobjdump: str, rounds: int) -> bool:
    ours = [archload, "audit", "--kernels", str(library)]
    # Its quickest list of names. It leaves out the PTX, which archload reads too.
    theirs = [cuobjdump, "-ltext", str(library)]
    kernels = json.loads(timed([*ours, "--json"]).output)["files"][0].get("kernels", [])
    found = {kernel["name"] for kernel in kernels}
    expected = kernels_by_cuobjdump(library, cuobjdump)
    pairs = [(timed(ours), timed(theirs)) for _ in range(rounds)]
    verdict = "the same"
    if found != expected:
        verdict = f"DIFFERENT: {len(found - expected)} extra, {len(expected - found)} missing"
    print(f"{library.name}: {len(expected)} kernels, {verdict}")
    for measure in "seconds", "cpu_seconds":
        our_time, their_time = (
            statistics.median(getattr(pair[side], measure) for pair in pairs) for side in (0, 1)
        )
        print(f"  {measure:<12} cuobjdump {their_time:6.2f}  archload {our_time:6.2f}", end="")
        print(f"   {their_time / our_time:.1f} times as fast")
    return found == expected


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", type=Path)
    parser.add_argument("--archload", default=str(Path(__file__).parents[2] / "build/bin/archload"))
    parser.add_argument("--cuobjdump", default="cuobjdump")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for program in args.archload, args.cuobjdump:
        if shutil.which(program) is None:
            parser.error(f"the program {program} was not found")
    for library in args.libraries:
        if not library.is_file():
            parser.error(f"{library} is not a file")
    rounds = max(args.rounds, 1)
    same = [compare(path, args.archload, args.cuobjdump, rounds) for path in args.libraries]
    return 0 if all(same) else 1


if __name__ == "__main__":
    sys.exit(main())
