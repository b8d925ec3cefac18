"""Importing the right build of an ordinary extension module."""

from __future__ import annotations

import os
import sys
from _thread import RLock

from . import _core
from ._devices import parse_device
from ._errors import Error, InvalidArgumentError, NotFoundError
from ._paths import as_list
from ._plugin import Plugin, open
from ._report import Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

    from ._types import Device, Paths


class _Import:
    """What has become of one module of one package in this process."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.lock = RLock()
        self.path = ""  # set once the file's code has begun to run
        self.normal_path = ""
        self.report: Report | None = None
        self.module: ModuleType | None = None
        self.failure: BaseException | None = None

    def select(self, plugin: Plugin, device: tuple[int, int]) -> None:
        from importlib.machinery import EXTENSION_SUFFIXES, SOURCE_SUFFIXES

        if not self.path:
            self.normal_path = _path_of_normal_import(self.name)
        suffixes = EXTENSION_SUFFIXES + SOURCE_SUFFIXES
        try:
            report = _core.load_python_module(
                plugin._handle, device, suffixes, self.normal_path, self.path
            )
        except InvalidArgumentError:
            raise
        except Error as error:
            kind = ModuleNotFoundError if isinstance(error, NotFoundError) else ImportError
            raise self._error(kind, str(error), error.report) from None
        if report.chosen and not self.path:
            self.path, self.report = report.chosen.path, report

    def result(self) -> ModuleType:
        if self.module is None and self.failure is None:
            try:
                self._run()
            except BaseException as error:
                self.failure = error
                if not isinstance(error, Exception):
                    raise
        if self.failure is None and self.module is not None:
            return self.module
        message = (
            f"{self.path} failed to initialise: {self.failure!r}. Its code has run, so no other "
            f"variant can be tried in this process.\n{self.report}"
        )
        raise self._error(ImportError, message, self.report) from self.failure

    def _run(self) -> None:
        from importlib import import_module
        from importlib.util import module_from_spec, spec_from_file_location

        if _is_same_path(self.path, self.normal_path):
            self.module = import_module(self.name)
            return
        spec = spec_from_file_location(self.name, self.path)
        if spec is None or spec.loader is None:
            raise ImportError("Python has no loader for this file")
        owner = sys.modules.get(self.name)
        try:
            sys.modules[self.name] = self.module = module_from_spec(spec)
            spec.loader.exec_module(self.module)
            self.module = sys.modules.get(self.name, self.module)  # it may have replaced itself
        except BaseException:
            sys.modules.pop(self.name, None)
            raise
        finally:
            if owner is not None:  # another package's module keeps the name
                sys.modules[self.name] = owner

    def _error(self, kind: type[ImportError], message: str, report: Report | None) -> ImportError:
        error = kind(message, name=self.name, path=self.path or None)
        vars(error)["report"] = report
        return error


_imports: dict[tuple[object, ...], _Import] = {}


def _renew_locks() -> None:
    """A forked child inherits them as they are, without the threads that hold them."""
    for state in _imports.values():
        state.lock = RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_locks)


def _is_same_path(one: str, other: str) -> bool:
    return os.path.normcase(one) == os.path.normcase(other)


def _path_of_normal_import(name: str) -> str:
    from importlib.util import find_spec

    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return ""
    if spec is None or not spec.has_location or spec.origin is None:
        return ""  # such as any folder of that name, which Python takes for a namespace package
    is_another_packages = any(
        _is_same_path(other.path, spec.origin) for other in list(_imports.values())
    )
    return "" if is_another_packages else spec.origin


def import_variant(
    name: str,
    root: Paths,
    *,
    device: Device = None,
    precise: bool = False,
    strict: bool | None = None,
    variant: str | None = None,
) -> ModuleType:
    """Imports the build of an extension module that suits this machine's GPUs.

    A process gets one variant: later calls return the same module, or fail if their options rule
    it out. Nothing is built.

    Args:
        name: the module's name, such as "common_ops" or "sgl_kernel.common_ops".
        root: the folder that holds sm90/, sm100/ and so on, or several such folders.
        device: the one device to serve. By default every visible GPU that can be served, or else
            the CPU.
        precise: never load fast math, which is what sm90/ counts as.
        strict: only the arch tier counts.
        variant: the one folder that GPUs may use.

    Raises:
        ImportError: its first line is the cause, and its `report` lists every candidate.
    """
    if not all(part.isidentifier() and part.isascii() for part in name.split(".")):
        raise InvalidArgumentError(f"{name!r} is not a module's name.")
    if name.endswith((".so", ".pyd") if sys.platform == "win32" else ".so"):
        raise InvalidArgumentError(f"{name!r} is a file's name. Give it without its suffixes.")
    roots = as_list(root)
    if not roots:
        raise InvalidArgumentError("import_variant needs a root.")
    file_stem = name.rpartition(".")[2]
    plugin = open(file_stem, roots=roots, precise=precise, strict=strict, variant=variant)
    wanted = parse_device(device)

    key = (file_stem, *(os.path.realpath(os.fsdecode(folder)) for folder in roots))
    state = _imports.setdefault(key, _Import(name))
    with state.lock:
        if not state.path:
            state.name = name
        if not state.path or device is not None or precise or strict or variant:
            state.select(plugin, wanted)
        return state.result()
