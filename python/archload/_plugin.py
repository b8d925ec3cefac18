"""Opening a plugin."""

from __future__ import annotations

from . import _core
from ._compiling import is_compiling, key_of
from ._devices import parse_device
from ._errors import Error, NoSuchOpError
from ._op import Op
from ._op_info import OpInfo, list_ops
from ._paths import as_list, with_own_site_packages
from ._report import Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._types import Device, Paths, Texts


class Plugin:
    """A named set of ops, from `archload.open`. Each op is an attribute.

    A device is "cpu", "cuda", "cuda:1", a GPU's number, or a device of PyTorch or CuPy. Left out,
    it is the first GPU, or the CPU if there is none.
    """

    def __init__(self, name: str, options: dict[str, object]) -> None:
        self.name = name
        self._options = options
        self._handle = _core.Plugin(name, options)
        self._declared: dict[str, OpInfo] = {}
        self._key = key_of(self)
        self._known_fingerprint = ""
        # Set for a plugin whose traced programs are to run with its later releases too.
        self._torch_namespace: str | None = None

    def available(self, device: Device = None) -> bool:
        """Whether something can serve the device. Runs no plugin code and builds nothing."""
        return self._handle.available(parse_device(device))

    def report(self, device: Device = None) -> Report:
        """What happened when the device's variant was loaded or, before that, what would."""
        return self._handle.report(parse_device(device))

    def explain(self, gpu: str | tuple[int, int], driver: str | float | None = None) -> Report:
        """The report for a simulated target, such as ("sm120", "12.8"), ((9, 0)) or ("cpu")."""
        name = ".".join(map(str, gpu)) if isinstance(gpu, tuple) else str(gpu)
        return self._handle.explain(name, str(driver or ""))

    def load(self, device: Device = None) -> None:
        """Loads all that the device's calls can reach now, as before graph capture."""
        self._handle.load(parse_device(device))

    def ops(self, device: Device = None) -> list[OpInfo]:
        """The ops that serve a device, loading its variant; with no device, those of all."""
        return list_ops(self._handle, device)

    def op(self, name: str) -> Op:
        """An op by name. Nothing is read, so a wrong name fails when it is called."""
        if is_compiling():
            from ._torch.dynamo import op_named

            return op_named(self._key, name)  # type: ignore[no-any-return]
        return Op(self, name)

    def _info(self, name: str) -> OpInfo:
        if not self._declared:
            self._declared = {info.name: info for info in self.ops()}
        if name not in self._declared:
            names = ", ".join(sorted(self._declared))
            raise NoSuchOpError(f"{self.name} has no op {name!r}. Its ops are: {names}")
        return self._declared[name]

    def _fingerprint(self) -> str:
        self._known_fingerprint = self._known_fingerprint or self._handle.fingerprint()
        return self._known_fingerprint

    def __getattr__(self, name: str) -> Op:
        # Copying, pickling and notebooks probe for such names, which must not start a search.
        if name.startswith("_"):
            raise AttributeError(name)
        op = self.op(name)
        # The compiler has just made it a condition of its code that there is no such attribute.
        if not is_compiling():
            self._info(name)
            self.__dict__[name] = op
        return op

    def __reduce__(self) -> tuple[object, ...]:
        return Plugin, (self.name, self._options)

    def __dir__(self) -> list[str]:
        try:
            op_names = [info.name for info in self.ops()]
        except Error:
            op_names = []
        return sorted({*super().__dir__(), *op_names})

    def __repr__(self) -> str:
        return f"<archload.Plugin {self.name}>"


def open(
    name: str,
    *,
    roots: Paths = (),
    precise: bool = False,
    strict: bool | None = None,
    jit: bool | None = None,
    variant: str | None = None,
    required_ops: Texts = (),
    site_packages: Paths = (),
    sources: Paths = (),
    include_dirs: Paths = (),
    flags: Texts = (),
    libraries: Paths = (),
) -> Plugin:
    """Opens a plugin, touching neither the disk nor the driver. None defers to the environment.

    Args:
        roots: folders of variant folders, searched instead of the package's own.
        precise: never load fast math.
        strict: only the arch tier counts.
        jit: compile source when no binary fits.
        variant: the one folder that GPUs may use, such as "sm100".
        required_ops: a variant that lacks one of these is passed over.
        site_packages: where to look for NVIDIA's pip packages, before this interpreter's folders.
        sources: files to compile on first use, with `include_dirs`, `flags` and `libraries`,
            instead of searching for the plugin.
    """
    options = {
        "roots": as_list(roots),
        "precise": bool(precise),
        "strict": None if strict is None else bool(strict),
        "jit": None if jit is None else bool(jit),
        "variant": str(variant or ""),
        "required_ops": as_list(required_ops),
        "site_packages": with_own_site_packages(site_packages),
        "sources": as_list(sources),
        "include_dirs": as_list(include_dirs),
        "flags": as_list(flags),
        "libraries": as_list(libraries),
    }
    return Plugin(name, dict(options))
