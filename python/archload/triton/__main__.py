"""`archload build` for a Python file, and `archload tune`."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from .._errors import Error
from ._declaration import read_module
from ._trace import BuildError


def _require_triton() -> None:
    try:
        import triton
    except ImportError as error:
        found = str(error)
    else:
        found = f"it has {getattr(triton, '__version__', 'none')}"
        if [int(number) for number in re.findall(r"\d+", found)] >= [3, 6]:
            return
    raise BuildError(f"this needs Triton 3.6 or later in {sys.executable}: {found}")


def _work(args: argparse.Namespace) -> tuple[list[str], dict[str, Any]]:
    """Gives the lines for people, and the JSON."""
    # The interpreter would take the place of the kernels that are to be compiled.
    os.environ.pop("TRITON_INTERPRET", None)
    _require_triton()
    from . import _build, _tuning

    module = read_module(args.path.absolute())
    if args.tune:
        rows = _tuning.tune(module)
        lines = [f"{row['kernel']} {row['sizes']}: {row['config']}" for row in rows]
        path = str(module.table_path)
        return [*lines, f"Wrote {path}"], {"path": path, "rows": rows}
    targets = _build.targets_for(module.path, args.gpu.split(","))
    files = _build.build(module, targets, args.output.absolute())
    return [f"{f['path']} has {f['forms']} forms of its kernels" for f in files], {"files": files}


def main() -> int:
    parser = argparse.ArgumentParser("python -m archload.triton")
    parser.add_argument("path", type=Path)
    parser.add_argument("--gpu", default="")
    parser.add_argument("--output", type=Path, default=Path())
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    try:
        # What the author's file prints is no part of the answer.
        with contextlib.redirect_stdout(sys.stderr):
            lines, answer = _work(args)
    except (BuildError, Error, OSError) as error:
        if args.json:
            print(json.dumps({"error": str(error)}))
        print(f"archload: {error}", file=sys.stderr)
        return 1
    print(json.dumps(answer, indent=2) if args.json else "\n".join(lines))
    return 0


if __name__ == "__main__":
    sys.exit(main())
