"""`_imported.torch` is that module if the program has imported it, and otherwise None.

torch.compile would copy all of `sys.modules` to trace a look into it, and fails if that changes
meanwhile. A module's attributes it only reads.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def __getattr__(name: str) -> "Any":
    if name.startswith("_"):
        raise AttributeError(name)
    module = sys.modules.get(name)
    if module is not None:
        globals()[name] = module  # so that compiled code's guards need not call this
    return module
