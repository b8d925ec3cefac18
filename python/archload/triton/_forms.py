"""Compiles the forms of kernels, with no GPU."""

from __future__ import annotations

import hashlib
import multiprocessing
import os
import re
import subprocess
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas
from triton.compiler import ASTSource, make_backend

from .._paths import command_path
from ._trace import BuildError

# The shared memory that a block can have, in kB. Other GPUs refuse too much when it is launched.
_MOST_SHARED = {75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 120: 99, 121: 99}
_MOST_SHARED_OF_OTHERS = 227


@dataclass
class Target:
    folder: str
    capability: int
    """What Triton compiles for, as 90."""
    also_for: list[int] | None = None
    """For the portable variant, which holds the PTX too: the GPUs that it is assembled for."""


@dataclass
class Compiled:
    fatbin: str
    metadata: dict[str, Any]
    parameter_sizes: list[int]


@dataclass(eq=False)
class Form:
    op: str
    kernel: Any
    types: dict[str, str]
    constants: dict[str, Any]
    aligned: list[str]
    options: dict[str, Any]
    only_read: list[str]
    """The pointers and descriptors whose tensors the op does not declare that it writes."""
    is_optional: bool
    """Not every kernel compiles with 64-bit integers, or with a constant 1 in place of a size."""
    compiled: Compiled | None = field(default=None, repr=False)

    def key(self) -> str:
        constants = {name: getattr(v, "cache_key", v) for name, v in self.constants.items()}
        settings = self.types, constants, self.aligned, self.options, self.only_read
        return repr((id(self.kernel), settings))

    def __str__(self) -> str:
        settings = ", ".join(f"{k}={v}" for k, v in (self.constants | self.options).items())
        return f"{self.op}: {self.kernel.__name__}({settings})"


def _gpu(capability: int) -> Any:
    return GPUTarget("cuda", capability, 32)


def least_driver(target: Target) -> str:
    """As a CUDA version. Machine code needs a driver of its assembler's major version."""
    return f"{get_ptxas(target.capability).version.partition('.')[0]}.0"


def _with_triton(form: Form, types: dict[str, str], target: Target) -> Any:
    names = form.kernel.arg_names
    signature = {name: "constexpr" if name in form.constants else types[name] for name in names}
    aligned = {(names.index(name),): [["tt.divisibility", 16]] for name in form.aligned}
    source = ASTSource(form.kernel, signature, form.constants, aligned)
    options = {"debug": bool(form.kernel.debug)} | form.options
    compiled = triton.compile(source, target=_gpu(target.capability), options=options)
    for name in form.options:
        if not hasattr(compiled.metadata, name):
            raise TypeError(f"'{name}' is neither a parameter of the kernel nor an option")
    return compiled


def _causes(error: BaseException | None) -> str:
    return "" if error is None else f"{error}\n{_causes(error.__cause__)}".strip()


def _stored_by_descriptors(ttir: str) -> set[str]:
    """The descriptors that a kernel stores through, or the pointers that it made them of."""
    made_of = dict(re.findall(r"%(\w+) = tt\.make_tensor_descriptor %(\w+)", ttir))
    stored = re.findall(r"tt\.descriptor_(?:store|reduce|scatter)\b[^%]*%(\w+)", ttir)
    return {made_of.get(name, name) for name in stored}


def _checking_writes(form: Form, target: Target) -> Any:
    """Tensors that the op only reads are constant pointers, through which Triton cannot store."""
    complaint = f"{form} writes a tensor that the op only reads. Name it in `writes` or `returns`"
    constant = {name: re.sub(r"^\*k?", "*k", form.types[name]) for name in form.only_read}
    try:
        kernel = _with_triton(form, form.types | constant, target)
    except Exception as error:
        if "store to a constant pointer" in _causes(error):
            raise BuildError(f"{complaint}.\n{_causes(error)}") from None
        # A kernel may choose between a pointer that it reads and one that it writes.
        kernel = _with_triton(form, form.types, target)
    if stored := _stored_by_descriptors(kernel.asm["ttir"]).intersection(form.only_read):
        raise BuildError(f"{complaint}: the kernel's '{min(stored)}'")
    return kernel


def _parameter_sizes(ptx: str) -> list[int]:
    entry = re.split(r"\.entry\s+[\w$]+\s*\(", ptx)[1].split(")")[0]
    found = re.findall(r"\.param[^,]*?\.[busf](\d+)[^,\[]*(?:\[(\d+)\])?", entry)
    return [max(int(bits) // 8, 1) * int(count or 1) for bits, count in found]


def _write_fatbin(kernel: Any, target: Target, folder: Path) -> str:
    images = {f"{target.capability}.cubin": kernel.asm["cubin"]}
    if target.also_for is not None:
        images["portable.ptx"] = kernel.asm["ptx"].encode()
        options = make_backend(_gpu(target.capability)).parse_options(kernel.metadata._asdict())
        for gpu in set(target.also_for) - {target.capability}:
            backend = make_backend(_gpu(gpu))
            images[f"{gpu}.cubin"] = backend.make_cubin(kernel.asm["ptx"], {}, options, gpu)
    # Forms that came out the same share a file.
    name = hashlib.sha256(kernel.asm["cubin"]).hexdigest()[:24]
    files = [folder / f"{os.getpid()}.{suffix}" for suffix in sorted(images)]
    for file, suffix in zip(files, sorted(images), strict=True):
        file.write_bytes(images[suffix])
    command = [command_path(), "fatbin", *map(str, files), "-o", str(folder / f"{name}.fatbin")]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise BuildError(done.stderr.strip())
    return name


def _compile(form: Form, target: Target, folder: Path) -> Compiled | None:
    try:
        kernel = _checking_writes(form, target)
    except BuildError:
        raise
    except Exception as error:
        if form.is_optional:
            return None
        raise BuildError(
            f"{form} does not compile for {target.folder}:\n{_causes(error)}"
        ) from None
    metadata = kernel.metadata._asdict()
    most = _MOST_SHARED.get(target.capability, _MOST_SHARED_OF_OTHERS) * 1024
    if metadata["shared"] > most:
        raise BuildError(
            f"{form} needs {metadata['shared']} bytes of shared memory, and sm{target.capability} "
            f"has {most}. Tune it on that GPU, or put a smaller configuration first"
        )
    if metadata["profile_scratch_size"] or metadata["instrumentation_mode"]:
        raise BuildError(f"{form} is instrumented for one of Triton's tools, which a plugin lacks")
    sizes = _parameter_sizes(kernel.asm["ptx"])
    return Compiled(_write_fatbin(kernel, target, folder), metadata, sizes)


_work: list[tuple[Form, Target, Path]] = []


def _compile_at(index: int) -> Compiled | None:
    return _compile(*_work[index])


def compile_all(forms: list[Form], target: Target, folder: Path) -> None:
    # Line numbers would double the size, and name this machine's folders.
    os.environ.setdefault("TRITON_DISABLE_LINE_INFO", "1")
    # Forked workers have the kernels, which cannot be pickled.
    _work[:] = [(form, target, folder) for form in forms]
    triton.runtime.cache.triton_key()  # once, since it reads all of Triton
    workers = max(1, min(len(forms), len(os.sched_getaffinity(0))))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"))
    try:
        for form, compiled in zip(forms, pool.map(_compile_at, range(len(forms))), strict=True):
            form.compiled = compiled
    finally:
        pool.shutdown(cancel_futures=True)
