"""Builds SGLang's kernels from the CUDA source in its wheel, without importing SGLang.

Each is instantiated as SGLang 1.0.1 does for bf16 on an H100 at the benchmark's shapes.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FAST_MATH = ("--use_fast_math",)
FFI_HEADERS = ("container/tensor", "dtype", "error", "extra/c_env_api", "function")


@dataclass
class Unit:
    source: str
    functions: dict[str, str]
    flags: tuple[str, ...] = ()


# By width and mode: the threads of a row and the rows of a block, for few and for many tokens.
NORM_SCHEDULES = {
    (256, "PLAIN"): ("32,1", "32,8"),
    (256, "FUSED_ADD"): ("32,1", "32,8"),
    (512, "PLAIN"): ("32,1", "32,8"),
    (512, "FUSED_ADD"): ("64,1", "32,8"),
    (896, "PLAIN"): ("64,1", "64,4"),
    (896, "FUSED_ADD"): ("128,1", "64,4"),
    (1024, "PLAIN"): ("64,1", "64,4"),
    (1024, "FUSED_ADD"): ("128,1", "64,4"),
    (2560, "PLAIN"): ("160,1", "160,1"),
    (2560, "FUSED_ADD"): ("320,1", "160,1"),
    (4096, "PLAIN"): ("256,1", "256,1"),
    (4096, "FUSED_ADD"): ("512,1", "256,1"),
    (5120, "PLAIN"): ("256,1", "256,1"),
    (5120, "FUSED_ADD"): ("512,1", "320,1"),
    (8192, "PLAIN"): ("256,1", "256,1"),
    (8192, "FUSED_ADD"): ("512,1", "512,1"),
}
HEAD_SIZES = (64, 128, 256)
NORM = "RMSNormKernel<bf16_t,{},{},false,true,16,{}>::run"
ROUTER = "moe::route_warp::RouteWarpKernel<{},8,{},{},fp32_t,{},true,false,false>::run"
ROPE = "FusedRopeKernel<true,{},true,bf16_t,bf16_t>::{}"
GROUPS = "PerTokenGroupQuantFlatKernel<bf16_t,fp8_e4m3_t,128,false,false,true,true,{},true>::run"
ALIGN = "MoeAlignBlockSizeKernel<int32_t,false,false,false>"

UNITS = {
    "norm": Unit(
        "elementwise/rmsnorm.cuh",
        {
            f"{mode}_{width}_{many}": NORM.format(width, mode, block)
            for (width, mode), blocks in NORM_SCHEDULES.items()
            for many, block in enumerate(blocks)
        },
    ),
    "activation": Unit(
        "elementwise/activation.cuh", {"run": "ActivationKernel<bf16_t,true,true>::run_activation"}
    ),
    "rope": Unit(
        "elementwise/rope.cuh",
        {f"{way}_{n}": ROPE.format(n, way) for n in HEAD_SIZES for way in ("run", "run_fused")},
    ),
    "qknorm": Unit(
        "elementwise/qknorm.cuh",
        {f"run_{n}": f"QKNormKernel<{n},true,bf16_t,true>::run" for n in HEAD_SIZES},
    ),
    **{
        f"qknorm_rope_{n}": Unit(
            "elementwise/fused_qknorm_rope.cuh",
            {"run": "fused_qk_norm_rope"},
            (*FAST_MATH, f"-DJIT_HEAD_DIM={n}", "-DJIT_INTERLEAVE=0", "-DJIT_YARN=0"),
        )
        for n in HEAD_SIZES
    },
    "store": Unit(
        "elementwise/kvcache.cuh",
        {f"run_{n}": f"StoreKVCacheKernel<{16 * n},{16 * n},{n},true>::run" for n in HEAD_SIZES},
    ),
    "token_quant": Unit(
        "gemm/per_token_quant_fp8.cuh", {"run": "per_token_quant_fp8<bf16_t>"}, FAST_MATH
    ),
    "group_quant": Unit(
        "gemm/per_token_group_quant.cuh",
        {"plain": GROUPS.format("false"), "gated": GROUPS.format("true")},
        FAST_MATH,
    ),
    "router": Unit(
        "moe/route_warp.cuh",
        {
            **{
                f"softmax_{n}": ROUTER.format(n, "1,1", "SOFTMAX,bf16_t", "false")
                for n in (64, 128, 256)
            },
            "sigmoid": ROUTER.format(256, "1,1", "SIGMOID,fp32_t", "true"),
            "grouped": ROUTER.format(256, "8,4", "SIGMOID,fp32_t", "true"),
        },
    ),
    "align": Unit(
        "moe/moe_align_kernel.cu", {"small": f"{ALIGN}::run_single_cta", "run": f"{ALIGN}::run"}
    ),
    "sum": Unit("moe/topk_sum.cuh", {"run": "TopkSumKernel<256,true>::run"}, FAST_MATH),
    "argmax": Unit("sampling/argmax.cuh", {"run": "ArgmaxKernel<fp32_t,true>::run"}),
}


def folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        raise ModuleNotFoundError(f"{package} is not installed")
    return Path(spec.submodule_search_locations[0])


def build(name: str) -> Path:
    library = Path(os.environ.get("SGLANG_BUILD", "build/sglang-kernels")) / f"{name}.so"
    if library.exists():
        return library
    unit, jit, ffi = UNITS[name], folder_of("sglang") / "kernels/jit", folder_of("tvm_ffi")
    lines = [f"#include <tvm/ffi/{header}.h>" for header in FFI_HEADERS]
    lines += [f'#include "{jit}/csrc/{unit.source}"', "namespace sglang {"]
    lines += [
        f"TVM_FFI_DLL_EXPORT_TYPED_FUNC({key}, ({code}));" for key, code in unit.functions.items()
    ]
    library.parent.mkdir(parents=True, exist_ok=True)
    source = library.with_suffix(".cu")
    source.write_text("\n".join([*lines, "}\n"]))
    options = "-shared -Xcompiler=-fPIC -std=c++20 -O3 --expt-relaxed-constexpr -DSGL_CUDA_ARCH=900"
    command = ["nvcc", *options.split(), "-gencode=arch=compute_90a,code=sm_90a", *unit.flags]
    command += [f"-I{jit}/include", f"-I{ffi}/include", f"-L{ffi}/lib", "-ltvm_ffi"]
    subprocess.run([*command, str(source), "-o", str(library)], check=True)
    return library


def build_all() -> None:
    """A unit that fails is reported when a case asks for it."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name in UNITS:
            pool.submit(build, name)


@functools.cache
def kernels(name: str) -> Any:
    return importlib.import_module("tvm_ffi").load_module(str(build(name)))


def sized(name: str, size: int, way: str = "run") -> Any:
    return getattr(kernels(name), f"{way}_{size}")


def norm(mode: str, rows: int, width: int) -> Any:
    many = rows > (128 if width <= 1536 else 512)
    return getattr(kernels("norm"), f"{mode}_{width}_{many:d}")


if __name__ == "__main__":
    build_all()
