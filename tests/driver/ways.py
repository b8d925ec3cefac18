"""Ways to build libk.so. Its `run` returns 0 if its kernels did their work."""

import os
import shlex
import struct
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HARNESS = """
#include <cuda_runtime.h>
int launch(int* value);
extern "C" int run() {
  int* value;
  int result = 0;
  if (int error = cudaMalloc(&value, sizeof(int))) return error;
  cudaMemset(value, 0, sizeof(int));
  if (int error = launch(value)) return error;
  if (int error = cudaMemcpy(&result, value, sizeof(int), cudaMemcpyDeviceToHost)) return error;
  return result == 7 ? 0 : -1;
}
"""
LAUNCH = "int launch(int* p) { k<<<1, 1>>>(p); return cudaGetLastError(); }"
KERNEL = 'extern "C" __global__ void k(int* p) { *p = 7; }'
LOAD = """
int launch(int* p) {
  cudaLibrary_t code;
  cudaKernel_t kernel;
  void* arguments[] = {&p};
  if (int error = LOAD) return error;
  if (int error = cudaLibraryGetKernel(&kernel, code, "k")) return error;
  return cudaLaunchKernel((const void*)kernel, 1, 1, arguments, 0, 0);
}
"""
SOURCES = {
    "kernel.cu": KERNEL,
    "k.cu": HARNESS + KERNEL + LAUNCH,
    "other.cu": "__global__ void other(int* p) { *p = 1; }",
    "caller.cu": HARNESS
    + "__device__ int seven(); __global__ void k(int* p) { *p = seven(); }"
    + LAUNCH,
    "callee.cu": "__device__ int seven() { return 7; }",
    "nested.cu": HARNESS
    + "__global__ void child(int* p) { *p = 7; } __global__ void k(int* p) { child<<<1, 1>>>(p); }"
    + LAUNCH,
    "embeds.cpp": HARNESS
    + r'asm(".pushsection .rodata; .balign 8; image: .incbin \"image\"; .byte 0; .popsection");'
    + 'extern "C" __attribute__((visibility("hidden"))) const char image[];'
    + LOAD.replace("LOAD", "cudaLibraryLoadData(&code, image, 0, 0, 0, 0, 0, 0)"),
    "opens.cpp": HARNESS
    + LOAD.replace("LOAD", 'cudaLibraryLoadFromFile(&code, "image", 0, 0, 0, 0, 0, 0)'),
}
LINK = "nvcc -Xcompiler -fPIC -shared -o libk.so"
COMPILE = "nvcc -Xcompiler -fPIC"
OLD, NEW = "75", "120"


@dataclass
class Way:
    name: str
    commands: str  # for the shell
    edit: Callable[[bytearray], None] | None = None
    also_ships: tuple[str, ...] = ()

    def build(self, folder: Path, archload: str) -> None:
        for name, text in SOURCES.items():
            (folder / name).write_text(text)
        done = subprocess.run(
            ["sh", "-ec", self.commands],
            cwd=folder,
            env={**os.environ, "ARCHLOAD": archload},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise RuntimeError(f"{self.name} cannot be built:\n{done.stdout}{done.stderr}")
        if self.edit:
            content = bytearray((folder / "libk.so").read_bytes())
            self.edit(content)
            (folder / "libk.so").write_bytes(content)


def sass(*archs: str) -> str:
    return " ".join(f"-gencode arch=compute_{arch},code=sm_{arch}" for arch in archs)


def ptx(arch: str) -> str:
    return f"-gencode arch=compute_{arch},code=compute_{arch}"


def drop_section_table(file: bytearray) -> None:
    struct.pack_into("<Q", file, 40, 0)
    struct.pack_into("<HH", file, 60, 0, 0)


def move_containers(file: bytearray) -> None:
    """As patchelf 0.14 does to a section that is in its way."""
    (table,), (count, names) = (
        struct.unpack_from("<Q", file, 40),
        struct.unpack_from("<HH", file, 60),
    )
    (texts,) = struct.unpack_from("<Q", file, table + 64 * names + 24)
    for header in range(table, table + 64 * count, 64):
        if file.startswith(b".nv_fatbin\0", texts + struct.unpack_from("<I", file, header)[0]):
            offset, size = struct.unpack_from("<QQ", file, header + 24)
            struct.pack_into("<QQ", file, header + 16, len(file) + (1 << 24), len(file))
            file += file[offset : offset + size]
            file[offset : offset + size] = b"X" * size


def plain_ways(own: str) -> list[Way]:
    flags = {
        "sass": sass(own),
        "sass_older": sass(OLD),
        "sass_newer": sass(NEW),
        "sass_of_several": sass(OLD, own, NEW),
        "ptx": ptx(own),
        "ptx_older": ptx(OLD),
        "ptx_newer": ptx(NEW),
        "sass_and_ptx_older": f"{sass(OLD)} {ptx(OLD)}",
        "compressed": f"{sass(own)} -Xfatbin=-compress-all",
        "compressed_older": f"{sass(OLD)} -Xfatbin=-compress-all",
        "compressed_for_size": f"{sass(own)} -Xfatbin=-compress-all --compress-mode=size",
        "compressed_for_speed": f"{sass(own)} -Xfatbin=-compress-all --compress-mode=speed",
        "uncompressed_ptx": f"{ptx(OLD)} --compress-mode=none",
        "debug": f"{sass(own)} -G",
    }
    if int(own) >= 90:
        flags |= {"sass_exact": sass(own + "a"), "ptx_exact": ptx(own + "a")}
    return [Way(name, f"{LINK} k.cu {text}") for name, text in flags.items()] + [
        Way("linked_by_nvcc_for_another", f"{COMPILE} -c k.cu {sass(own)}; {LINK} k.o {sass(OLD)}"),
        Way("sass_older_linked_for_own", f"{COMPILE} -c k.cu {sass(OLD)}; {LINK} k.o {sass(own)}"),
        Way("from_archive", f"{COMPILE} -lib k.cu {sass(own)} -o k.a; {LINK} k.a -Xlinker -u,run"),
    ]


def relocatable_ways(own: str) -> list[Way]:
    def apart(name: str, caller: str, callee: str, link: str, second: str = "callee") -> Way:
        first = "caller" if second == "callee" else "k"
        return Way(
            f"relocatable_{name}",
            f"{COMPILE} -dc {first}.cu {caller}; {COMPILE} -dc {second}.cu {callee}; "
            f"{LINK} {first}.o {second}.o {link}",
        )

    lto = f"-gencode arch=compute_{OLD},code=lto_{OLD}"
    together = {
        "sass": sass(own),
        "sass_older": sass(OLD),
        "ptx_older": ptx(OLD),
        "sass_and_ptx_newer": f"-arch=sm_{NEW}",
        "sass_and_ptx_older": f"-arch=sm_{OLD}",
    }
    return [
        *(
            Way(f"relocatable_{name}", f"{LINK} -rdc=true caller.cu callee.cu {flags}")
            for name, flags in together.items()
        ),
        *(
            Way(f"nested_{name}", f"{LINK} -rdc=true nested.cu {flags} -lcudadevrt")
            for name, flags in together.items()
        ),
        apart("linked_for_another", sass(OLD, own), sass(OLD, own), sass(OLD)),
        apart("only_linked_for_another", sass(own), sass(own), sass(OLD)),
        apart("only_linked_for_own", sass(OLD), sass(OLD), sass(own)),
        apart("ptx_linked_for_own", ptx(OLD), ptx(OLD), sass(own)),
        apart("sass_with_ptx", sass(OLD, own), f"-arch=sm_{OLD}", sass(OLD)),
        apart("callee_lacks", sass(OLD, own), sass(OLD), sass(OLD)),
        apart("unused_unit_lacks", sass(OLD, own), sass(OLD), sass(OLD), second="other"),
        Way("lto", f"{LINK} -rdc=true -dlto -arch=sm_{own} caller.cu callee.cu"),
        Way("lto_older", f"{LINK} -rdc=true -dlto -arch=sm_{OLD} caller.cu callee.cu"),
        apart("lto_older_linked_for_own", lto, lto, f"-dlto -arch=sm_{own}"),
        apart("lto_alone_older", lto, lto, f"-dlto {sass(OLD)}"),
    ]


def embedded_ways(own: str, fatbinary: str | None) -> list[Way]:
    images = {
        "cubin": f"nvcc kernel.cu -o image -cubin {sass(own)}",
        "cubin_older": f"nvcc kernel.cu -o image -cubin {sass(OLD)}",
        "fatbin": f"nvcc kernel.cu -o image -fatbin {sass(OLD, own)} -Xfatbin=-compress-all",
        "fatbin_lacks": f"nvcc kernel.cu -o image -fatbin {sass(OLD, NEW)}",
        "ptx": f"nvcc kernel.cu -o image -ptx {ptx(OLD)}",
        "ptx_newer": f"nvcc kernel.cu -o image -ptx {ptx(NEW)}",
        "ptx_of_future_isa": f"nvcc kernel.cu -ptx {ptx(OLD)}; sed 's/^.version.*/.version 19.0/' "
        "kernel.ptx >image",
    }
    if fatbinary:
        images["concat"] = (
            f"nvcc kernel.cu -o a -cubin {sass(OLD)}; nvcc kernel.cu -o b -cubin {sass(own)}; "
            f"{shlex.quote(os.path.abspath(fatbinary))} --concat --create=image "
            f"--image3=kind=elf,sm={OLD},file=a --image3=kind=elf,sm={own},file=b"
        )
    return [
        Way(f"embedded_{name}", f"{make}; {LINK} embeds.cpp") for name, make in images.items()
    ] + [
        Way(f"loose_{name}", f"{images[name]}; {LINK} opens.cpp", also_ships=("image",))
        for name in ("cubin", "cubin_older", "fatbin")
    ]


def edited_ways(own: str, patchelfs: list[str]) -> list[Way]:
    fat = f"{LINK} k.cu {sass(OLD, own, NEW)}"
    nested = f"{LINK} -rdc=true nested.cu -arch=sm_{OLD} -lcudadevrt"
    slim = '"$ARCHLOAD" slim libk.so --in-place --gpu'
    ways = [
        Way("stripped", f"{fat}; strip libk.so"),
        Way("without_sections", fat, drop_section_table),
        Way("without_sections_older", f"{LINK} k.cu {sass(OLD)}", drop_section_table),
        Way("containers_moved", fat, move_containers),
        Way("packed_relocations", f"{fat} -Xlinker -z,pack-relative-relocs"),
        Way("slimmed", f"{fat}; {slim} {own}"),
        Way("slimmed_for_another", f"{fat}; {slim} {NEW}"),
        Way("slimmed_nested", f"{nested}; {slim} {own}"),
    ]
    for number, path in enumerate(patchelfs, 1):
        grow = f"{shlex.quote(os.path.abspath(path))} --set-rpath '$ORIGIN/{'x' * 9000}' libk.so"
        ways += [
            Way(f"patchelf{number}", f"{fat}; {grow}"),
            Way(f"patchelf{number}_then_strip", f"{fat}; {grow}; strip libk.so"),
            Way(f"patchelf{number}_one_segment", f"{fat} -Xlinker -z,noseparate-code; {grow}"),
        ]
    return ways


def all_ways(own: str, patchelfs: list[str], fatbinary: str | None) -> list[Way]:
    return [
        *plain_ways(own),
        *relocatable_ways(own),
        *embedded_ways(own, fatbinary),
        *edited_ways(own, patchelfs),
    ]
