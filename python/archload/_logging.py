"""Sends the host's messages to the logger "archload"."""

from __future__ import annotations

import atexit
import os
import sys
import time
from _thread import get_ident

from . import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from logging import Logger

# When this is set, the host drops what it does not ask for. Otherwise the logger's level decides.
_LEVEL_IS_FORCED = bool(os.environ.get("ARCHLOAD_LOG", "").strip())
_LONGEST_WAIT_SECONDS = 1.0

# A thread that is writing holds its stream's lock, which would hang a forked child and abort an
# exit. So both wait for the messages that are on their way.
_writing_threads: set[int] = set()
_forking_threads: set[int] = set()
_logger: Logger | None = None  # kept, as getLogger waits for a lock that a forking thread holds


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)


def _wait_for_writers() -> None:
    _wait_until(lambda: _writing_threads <= {get_ident()})


def _print(text: str) -> None:
    if sys.stderr is not None:
        sys.stderr.write(f"{text}\n")


def _write(is_debug: bool, message: str) -> None:
    global _logger
    # Until the program imports logging it has no handlers, and an import here could be cut in two
    # by another thread's fork.
    if "logging" not in sys.modules:
        if _LEVEL_IS_FORCED or not is_debug:
            _print(f"archload: {message}" if is_debug else message)
        return
    import logging

    logger = _logger = _logger or logging.getLogger("archload")
    if is_debug and _LEVEL_IS_FORCED:
        if logger.level == logging.NOTSET:
            logger.setLevel(logging.DEBUG)
        if not logger.hasHandlers():
            _print(f"archload: {message}")
            return
    logger.log(logging.DEBUG if is_debug else logging.WARNING, "%s", message)


def _log(is_debug: bool, message: str) -> None:
    if _forking_threads:
        _wait_until(lambda: not _forking_threads)
    _writing_threads.add(get_ident())
    try:
        _write(is_debug, message)
    finally:
        _writing_threads.discard(get_ident())


def _before_fork() -> None:
    _forking_threads.add(get_ident())
    _wait_for_writers()


def _after_fork_in_child() -> None:
    _forking_threads.clear()
    _writing_threads.clear()


def _stop() -> None:
    _core.stop_logging()
    _wait_for_writers()


def start() -> None:
    _core.start_logging(_log, not _LEVEL_IS_FORCED)
    atexit.register(_stop)
    if sys.platform != "win32":
        os.register_at_fork(
            before=_before_fork,
            after_in_parent=lambda: _forking_threads.discard(get_ident()),
            after_in_child=_after_fork_in_child,
        )
