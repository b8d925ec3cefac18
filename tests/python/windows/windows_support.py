"""Helpers of the tests that only Windows has."""

import shutil
import sysconfig
from pathlib import Path

from support import prebuilt

SITE_PACKAGES = Path(sysconfig.get_path("purelib"))
# Three scripts and a space. No single code page holds them all.
FAR_NAME = "Ядра 核心 é🚀"


def place(label, path):
    """Copies one of the extension modules that CMakeLists.txt builds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(prebuilt(label) / f"{label}.pyd", path)
