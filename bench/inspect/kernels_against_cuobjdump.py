"""Checks the names from `archload audit --kernels` against cuobjdump's, and compares their time."""

import json
import re
import statistics
import sys
from pathlib import Path

from against_cuobjdump import Run, main, timed


def kernels_by_cuobjdump(library: Path, cuobjdump: str) -> set[str]:
    symbols = timed([cuobjdump, "-symbols", str(library)]).output
    names = set(re.findall(r"^(?:STT_)?FUNC .*ENTRY +(\S+)$", symbols, re.MULTILINE))
    ptx = timed([cuobjdump, "-ptx", str(library)]).output
    return names | set(re.findall(r"^(?!\.extern).*\.entry ([^\s(]+)", ptx, re.MULTILINE))


def compare(path: Path, archload: str, cuobjdump: str, rounds: int) -> bool:
    """Of a library, or of all in a folder that have kernels."""
    ours = [archload, "audit", "--kernels", str(path)]
    files = json.loads(timed([*ours, "--json"]).output)["files"]
    names = {
        path / file["path"] if path.is_dir() else path: file["kernels"]
        for file in files
        if "kernels" in file
    }
    found = {(library, kernel["name"]) for library in names for kernel in names[library]}
    expected = {
        (library, name) for library in names for name in kernels_by_cuobjdump(library, cuobjdump)
    }

    def theirs() -> Run:
        """Its quickest list of names, which leaves out the PTX."""
        runs = [timed([cuobjdump, "-ltext", str(library)]) for library in names]
        return Run("", sum(run.seconds for run in runs), sum(run.cpu_seconds for run in runs))

    pairs = [(timed(ours), theirs()) for _ in range(rounds)]
    verdict = "the same"
    if found != expected:
        verdict = f"DIFFERENT: {len(found - expected)} extra, {len(expected - found)} missing"
    print(f"{path.name}: {len(expected)} kernels, {verdict}")
    for measure in "seconds", "cpu_seconds":
        our_time, their_time = (
            statistics.median(getattr(pair[side], measure) for pair in pairs) for side in (0, 1)
        )
        print(f"  {measure:<12} cuobjdump {their_time:6.3f}  archload {our_time:6.3f}", end="")
        print(f"   {their_time / our_time:.1f} times as fast")
    return found == expected


if __name__ == "__main__":
    sys.exit(main(__doc__, compare, takes_folders=True))
