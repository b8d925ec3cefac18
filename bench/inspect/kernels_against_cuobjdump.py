"""Checks the names from `archload audit --kernels` against cuobjdump's, and compares their time."""

import json
import re
import statistics
import sys
from pathlib import Path

from against_cuobjdump import main, timed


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


if __name__ == "__main__":
    sys.exit(main(__doc__, compare))
