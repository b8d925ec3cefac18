"""One exception for each status of the host."""

from __future__ import annotations

from ._report import Report


class Error(RuntimeError):
    """Any failure of archload. The first line of the message is the cause."""

    code = 8
    """The status of the C API."""

    report: Report | None = None
    """Every candidate and its verdict, when selecting or loading failed."""


class InvalidArgumentError(Error, ValueError, TypeError):
    """A wrong option, or an argument that the op does not take. Nothing was written."""

    code = 1


class OpFailedError(Error):
    """The op threw, or its launch failed."""

    code = 2


class NotFoundError(Error):
    """No file of the plugin's name is anywhere."""

    code = 3


class UnusableError(Error):
    """Files were found, and none can serve the device."""

    code = 4


class NoSuchOpError(Error, AttributeError):
    """No variant that can serve the device has the op."""

    code = 5


class NoSuchDeviceError(Error):
    """CUDA shows no such GPU."""

    code = 6


class OutOfMemoryError(Error, MemoryError):
    """The op, or the scratch memory that it asked for, did not fit."""

    code = 7


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
for _kind in (Error, *_BY_CODE.values()):
    _kind.__module__ = "archload"  # the name that tracebacks show


def error_for(code: int, message: str, report: Report | None) -> Error:
    error = _BY_CODE.get(code, Error)(message)
    error.report = report
    return error
