"""Names for annotations. Only type checkers import this."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    from . import _core
    from ._op_info import OpInfo


class TorchDevice(Protocol):
    @property
    def type(self) -> str: ...


class CupyDevice(Protocol):
    @property
    def id(self) -> int: ...


AnyPath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths: TypeAlias = AnyPath | Iterable[AnyPath]
Texts: TypeAlias = str | Iterable[str]
Device: TypeAlias = str | int | TorchDevice | CupyDevice | None


class OpenPlugin(Protocol):
    """What ops and bridges need of an archload.Plugin."""

    name: str
    _handle: "_core.Plugin"
    _key: str
    _torch_namespace: str | None

    def op(self, name: str) -> Any: ...
    def ops(self) -> "list[OpInfo]": ...
    def _info(self, name: str) -> "OpInfo": ...
    def _fingerprint(self) -> str: ...
