"""Imports the compiled module on Windows, where it cannot name the folder of archload.dll."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

if sys.platform == "win32":
    _spec = find_spec("archload._core")
    if _spec is not None and _spec.origin is not None:
        with os.add_dll_directory(os.path.join(os.path.dirname(_spec.origin), "bin")):
            import_module("archload._core")
