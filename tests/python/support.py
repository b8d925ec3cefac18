"""Helpers of the Python tests."""

import importlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

HERE = Path(__file__).parent
CHECKOUT = HERE.parent.parent
REVERSE_SOURCE = HERE / "plugins" / "reverse.cu"

WINDOWS = sys.platform == "win32"
SUFFIX = ".dll" if WINDOWS else ".so"
needs_a_compiler = pytest.mark.skipif(WINDOWS, reason="there is no compiler under Wine")


def prebuilt(name):
    """The folder of a library that windows/CMakeLists.txt builds."""
    return Path(os.environ["ARCHLOAD_TEST_BUILD_DIR"], "tests", "python", "windows", name)


def skip_for_gpu(reason):
    if os.environ.get("ARCHLOAD_TEST_REQUIRE_GPU") == "1":
        pytest.fail(f"ARCHLOAD_TEST_REQUIRE_GPU is set, but {reason}")
    pytest.skip(reason)


def import_for_gpu(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        skip_for_gpu(f"{name} is not installed")


def run(*command, env=None, **options):
    """Runs a command that must succeed. A variable that is None in `env` is removed."""
    merged = {key: str(value) for key, value in {**os.environ, **(env or {})}.items() if value}
    done = subprocess.run(
        [str(part) for part in command], env=merged, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


def run_python(code, **env):
    """Runs code in a new interpreter that can import these helpers."""
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(HERE)]))
    program = "import archload\n" + textwrap.dedent(code)
    env = {"PYTHONPATH": path, "PYTHONIOENCODING": "utf-8", **env}
    return run(sys.executable, "-c", program, env=env, timeout=120, encoding="utf-8")


def seen_by(probe):
    """What the probe plugin's latest `observe` or `tick` received."""
    values = np.zeros(6, np.int64)
    probe.recall(values)
    names = ("device_type", "device_index", "stream", "data", "scratch", "scratch_bytes")
    return SimpleNamespace(**dict(zip(names, values.tolist(), strict=True)))
