"""Makes a plugin's variants from a file of declarations."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .. import _plugin
from .._errors import Error
from .._op_info import OpInfo
from .._paths import cmake_dir, include_dir
from . import _table
from ._arguments import Arguments
from ._declaration import Declaration, Module
from ._forms import Target, compile_all, least_driver
from ._launches import Recorder
from ._source import Source
from ._trace import BuildError, Exploration, Facts, explore


def targets_for(path: Path, gpus: list[str]) -> list[Target]:
    """A file in a variant folder is built into that folder, and any other for each GPU."""
    capabilities = {}
    for gpu in gpus:
        if not (match := re.fullmatch(r"sm(\d\d\d?)a?", gpu)):
            raise BuildError(f"Triton compiles for single GPUs, as sm90, and not for '{gpu}'")
        capabilities[gpu] = int(match[1])
    folder = path.parent.name
    if folder == "generic":
        numbers = list(capabilities.values())
        # From 9.0 on, Triton's PTX serves only one GPU.
        return [Target(folder, min(numbers) if min(numbers) < 90 else 80, numbers)]
    if match := re.fullmatch(r"sm(\d\d\d?)a?", folder):
        if int(match[1]) not in capabilities.values():
            raise BuildError(f"{path} is for {folder}, which is not among {', '.join(gpus)}")
        capabilities = {folder: int(match[1])}
    # sm100/ is for every GPU.
    folders = {"sm100a" if gpu == "sm100" else gpu: number for gpu, number in capabilities.items()}
    return [Target(gpu, number) for gpu, number in folders.items()]


def _link(source: str, folder: Path, name: str, *flags: str) -> Path:
    (folder / "plugin.cpp").write_text(source, encoding="utf-8")
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(compiler[0]) is None:
        raise BuildError(f"there is no C++ compiler '{compiler[0]}'. Install one, or set CXX")
    script = f"--version-script={cmake_dir()}/plugin.map"
    command = [*compiler, "-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", "-w", "-s"]
    command += ["-ffp-contract=off", "-I", include_dir(), *flags, "-Xlinker", script]
    command += ["plugin.cpp", "-ldl", "-o", f"{name}.so"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise BuildError(f"the C++ compiler failed:\n{done.stderr[:4000]}")
    return folder / f"{name}.so"


def parse_declarations(module: Module) -> dict[str, OpInfo]:
    """Only the host parses declarations, so it is given a plugin whose ops do nothing."""
    with tempfile.TemporaryDirectory() as folder:
        _link(Source().text(module, {}), Path(folder), module.name)
        # ARCHLOAD_PATH and the like must not lead to an earlier build.
        for name in [name for name in os.environ if name.startswith("ARCHLOAD_")]:
            del os.environ[name]
        plugin = _plugin.open(module.name, roots=folder, jit=False)
        try:
            infos = {info.name: info for info in plugin.ops("cpu")}
        except Error:
            raise BuildError(f"{module.path} {plugin.report('cpu').candidates[0].detail}") from None
    for info in infos.values():
        if info.unreadable:
            raise BuildError(f"{info.name}: {info.unreadable}")
    return infos


def _trace(op: Declaration, info: OpInfo, recorder: Recorder) -> list[Any]:
    arguments, shared = Arguments(op, info), Exploration()
    recorder.op, recorder.launches = op, 0
    with recorder.in_place_of_triton():
        plan = explore(lambda: op.call_with(arguments.make()), shared, Facts())
    if recorder.launches == 0:
        reasons = "".join(f"\n  {reason}" for reason in dict.fromkeys(shared.reasons))
        raise BuildError(f"{op.name} launches no kernel for any call. It declines:{reasons}")
    return plan


def _build_variant(
    module: Module, infos: dict[str, OpInfo], target: Target, folder: Path
) -> Recorder:
    recorder = Recorder(f"sm{target.capability}", _table.read(module.table_path))
    plans = {op.name: _trace(op, infos[op.name], recorder) for op in module.ops}
    for kernel in sorted(recorder.untuned):
        print(
            f"archload: {kernel} takes its first configuration on {recorder.gpu}, where "
            f"{module.table_path.name} has no row for it or for some of its dtypes. Run "
            "`archload tune` on that GPU.",
            file=sys.stderr,
        )
    folder.mkdir()
    compile_all(list(recorder.forms.values()), target, folder)
    driver = f"-DARCHLOAD_CUDA_VERSION={least_driver(target)}"
    _link(Source().text(module, plans), folder, module.name, "-O1", driver)
    return recorder


def build(module: Module, targets: list[Target], root: Path) -> list[dict[str, Any]]:
    """Nothing reaches the root until all is built, so a failure leaves it as it was."""
    infos, files = parse_declarations(module), []
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".building-", dir=root) as staging:
        built = [_build_variant(module, infos, t, Path(staging, t.folder)) for t in targets]
        for target, recorder in zip(targets, built, strict=True):
            output = root / target.folder / f"{module.name}.so"
            output.parent.mkdir(exist_ok=True)
            Path(staging, target.folder, output.name).replace(output)
            files.append(
                {
                    "plugin": module.name,
                    "gpu": recorder.gpu,
                    "source": str(module.path),
                    "path": str(output),
                    "forms": len(recorder.forms),
                    "untuned": sorted(recorder.untuned),
                }
            )
    return files
