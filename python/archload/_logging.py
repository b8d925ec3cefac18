"""Sends the host's messages to the logger "archload"."""

import atexit
import os
import sys

from . import _core

# When this is set, the host drops what it does not ask for. Otherwise the logger's level decides.
_LEVEL_IS_FORCED = bool(os.environ.get("ARCHLOAD_LOG", "").strip())


def _log(is_debug: bool, message: str) -> None:
    if is_debug and not _LEVEL_IS_FORCED and "logging" not in sys.modules:
        return
    import logging

    logger = logging.getLogger("archload")
    if is_debug and _LEVEL_IS_FORCED:
        if logger.level == logging.NOTSET:
            logger.setLevel(logging.DEBUG)
        if not logger.hasHandlers():
            print(f"archload: {message}", file=sys.stderr)
            return
    logger.log(logging.DEBUG if is_debug else logging.WARNING, "%s", message)


def start() -> None:
    _core.start_logging(_log, not _LEVEL_IS_FORCED)
    atexit.register(_core.stop_logging)
