"""Picks, checks and loads the right build of a GPU plugin for each device.

For example:
    ops = archload.open("common_ops")
    ops.rmsnorm(out, x, weight, eps=1e-5)
"""

import sys as _sys

if _sys.platform == "win32":
    from . import _windows  # noqa: F401

# To keep importing quick, the modules below import typing, logging and json only on demand.
from . import _core, _logging
from ._discovery import find_variant, list_plugins
from ._errors import (
    Error,
    InvalidArgumentError,
    NoSuchDeviceError,
    NoSuchOpError,
    NotFoundError,
    OpFailedError,
    OutOfMemoryError,
    UnusableError,
)
from ._machine import CudaLibrary, find_cuda_library, gpu_capability, gpu_count, inspect
from ._op import Op
from ._op_info import ArgInfo, OpInfo, OutputInfo
from ._paths import cmake_dir, command_path, include_dir, library_dir
from ._plugin import Plugin, open
from ._report import Candidate, Report
from ._variants import import_variant

__all__ = [
    "ArgInfo",
    "Candidate",
    "CudaLibrary",
    "Error",
    "InvalidArgumentError",
    "NoSuchDeviceError",
    "NoSuchOpError",
    "NotFoundError",
    "Op",
    "OpFailedError",
    "OpInfo",
    "OutOfMemoryError",
    "OutputInfo",
    "Plugin",
    "Report",
    "UnusableError",
    "cmake_dir",
    "command_path",
    "find_cuda_library",
    "find_variant",
    "gpu_capability",
    "gpu_count",
    "import_variant",
    "include_dir",
    "inspect",
    "library_dir",
    "list_plugins",
    "open",
]
__version__: str = _core.version

_logging.start()

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import ops as ops
    from . import torch as torch
    from . import transformers as transformers
else:

    def __getattr__(name: str) -> object:
        if name not in ("ops", "torch", "transformers"):
            raise AttributeError(f"module 'archload' has no attribute {name!r}")
        from importlib import import_module

        return import_module(f"archload.{name}")
