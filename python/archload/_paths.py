"""Where the package keeps its files, and the folders that it hands to the host."""

from __future__ import annotations

import os
import sys

from . import _core
from ._errors import InvalidArgumentError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._types import AnyPath, Paths

# The compiled module sits at the top of the installed tree, even in an editable install.
_PREFIX = os.path.dirname(os.path.abspath(_core.__file__))
_SITE_NAMES = ("site-packages", "dist-packages")


def include_dir() -> str:
    """The folder to give a compiler with -I."""
    return os.path.join(_PREFIX, "include")


def library_dir() -> str:
    """The folder of libarchload.so.1, or on Windows of the import library."""
    return os.path.join(_PREFIX, "lib")


def cmake_dir() -> str:
    """The folder to give CMake as archload_DIR."""
    return os.path.join(library_dir(), "cmake", "archload")


def command_path() -> str:
    """The `archload` program itself."""
    return os.path.join(_PREFIX, "bin", "archload.exe" if sys.platform == "win32" else "archload")


def as_list(one_or_many: Paths) -> list[AnyPath]:
    if isinstance(one_or_many, str | bytes | os.PathLike):
        return [os.fspath(one_or_many)]
    try:
        return [os.fspath(item) for item in one_or_many]
    except TypeError:
        raise InvalidArgumentError(
            f"{one_or_many!r} is not a string, a path or a list of them."
        ) from None


def _holds_packages(folder: str) -> bool:
    if os.path.basename(os.path.normcase(folder).rstrip(os.sep)) in _SITE_NAMES:
        return True
    # As after `pip install --target`, or in a PEX.
    return os.path.isdir(os.path.join(folder, "nvidia")) and not os.path.samefile(folder, os.curdir)


def with_own_site_packages(named: Paths = ()) -> list[AnyPath]:
    """The caller's folders, then those where pip puts NVIDIA's libraries for this interpreter.

    sys.path can hold the working directory, which is left out.
    """
    own = [
        folder
        for folder in sys.path
        if isinstance(folder, str) and os.path.isabs(folder) and _holds_packages(folder)
    ]
    return list(dict.fromkeys([*as_list(named), *own, os.path.dirname(_PREFIX)]))
