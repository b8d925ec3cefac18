"""Names for annotations. Only type checkers import this."""

import os
from collections.abc import Iterable
from typing import Protocol, TypeAlias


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
