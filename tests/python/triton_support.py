"""Building plugins of Triton kernels in tests."""

import importlib.util
import json
import sys

import archload
from support import CHECKOUT, HERE, run

EXAMPLES = CHECKOUT / "examples" / "triton"
CASES = HERE / "plugins" / "triton_cases.py"


def build(path, gpus, root):
    words = "build", path, "--gpu", gpus, "--output", root, "--json"
    # An author without a GPU may well have the second set.
    variables = {"ARCHLOAD_PYTHON": sys.executable, "TRITON_INTERPRET": "1"}
    done = run(archload.command_path(), *words, env=variables)
    return json.loads(done.stdout)["files"], done.stderr


def imported(path):
    """Its ops can then be called as they are, with Triton's own launcher."""
    spec = importlib.util.spec_from_file_location(f"{path.parent.name}_{path.stem}", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
