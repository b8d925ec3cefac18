"""Prints, as JSON, a hash of the result of each of a broad set of PyTorch's ops."""

import argparse
import hashlib
import json
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Case = tuple[str, Callable[[], object]]
FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64


def values(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(shape, device="cpu").to(dtype).to(torch.get_default_device())


def with_gradient(function: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> object:
    result = function(*(each.requires_grad_() for each in inputs))
    return result, torch.autograd.grad(result.sum(), inputs)


def attention(backend: SDPBackend, dtype: torch.dtype) -> object:
    with sdpa_kernel(backend):
        inputs = (values(2, 4, 256, 64, dtype=dtype) for _ in range(3))
        return functional.scaled_dot_product_attention(*inputs, is_causal=True)


def cases_of_floats(dtype: torch.dtype) -> Iterator[Case]:
    make = partial(values, dtype=dtype)
    for rows in 1, 33, 2048:
        yield f"matmul {rows}", partial(lambda rows: make(rows, 1024) @ make(1024, 768), rows)
    yield "bmm", lambda: make(8, 65, 128) @ make(8, 128, 96)
    yield (
        "linear",
        lambda: with_gradient(functional.linear, make(64, 256), make(512, 256), make(512)),
    )
    yield "conv1d", lambda: functional.conv1d(make(4, 16, 100), make(32, 16, 5))
    yield (
        "conv2d",
        lambda: with_gradient(functional.conv2d, make(4, 32, 28, 28), make(64, 32, 3, 3)),
    )
    yield "conv3d", lambda: functional.conv3d(make(2, 8, 8, 8, 8), make(16, 8, 3, 3, 3))
    yield "transposed", lambda: functional.conv_transpose2d(make(2, 16, 9, 9), make(16, 8, 3, 3))
    yield "batch_norm", lambda: functional.batch_norm(make(8, 16, 9, 9), None, None, training=True)
    yield (
        "layer_norm",
        lambda: with_gradient(partial(functional.layer_norm, normalized_shape=[96]), make(9, 96)),
    )
    yield "pool", lambda: functional.max_pool2d(make(2, 8, 32, 32), 3)
    yield "lstm", lambda: torch.nn.LSTM(32, 64, dtype=dtype)(make(10, 4, 32))[0]
    yield "topk", lambda: make(16, 5000).topk(20)
    yield "random", lambda: torch.randn(5000, dtype=dtype)
    for name in "sort", "softmax", "logsumexp", "cumsum", "argmax", "var":
        yield name, partial(lambda name: getattr(make(64, 1000), name)(1), name)
    for name in "gelu", "silu", "tanh", "dropout":
        yield name, partial(lambda name: getattr(functional, name)(make(5000)), name)


def cases_of_solvers(dtype: torch.dtype) -> Iterator[Case]:
    def matrix() -> torch.Tensor:
        square = values(96, 96, dtype=dtype)
        return square @ square.mH + torch.eye(96)

    for name in "cholesky", "inv", "qr", "svd", "eigh", "lu_factor", "slogdet":
        yield name, partial(lambda name: getattr(torch.linalg, name)(matrix()), name)
    yield "fft", lambda: torch.fft.fft(values(8, 1000, dtype=dtype))
    yield "fft2", lambda: torch.fft.fft2(values(4, 64, 128, dtype=dtype))
    yield "sparse", lambda: matrix().triu(90).to_sparse_csr() @ matrix()


def all_reduce() -> object:
    with tempfile.TemporaryDirectory() as folder:
        torch.distributed.init_process_group("nccl", f"file://{folder}/store", rank=0, world_size=1)
        result = values(5000)
        # With one rank, only a reduction that scales launches a kernel.
        torch.distributed.all_reduce(result, torch.distributed._make_nccl_premul_sum(0.3))
        result = result.cpu()
        torch.distributed.destroy_process_group()
    return result


def fp8_product() -> object:
    a, b = (values(128, 256, dtype=torch.float8_e4m3fn) for _ in range(2))
    return torch._scaled_mm(a, b.T, torch.ones(()), torch.ones(()), out_dtype=torch.bfloat16)


def two_of_four() -> object:
    weights = values(128, 128, dtype=torch.float16) * torch.tensor([0, 0, 1, 1]).tile(128, 32)
    return torch._cslt_sparse_mm(
        torch._cslt_compress(weights), values(128, 64, dtype=torch.float16)
    )


def cases() -> Iterator[Case]:
    for dtype in FLOATS:
        yield from ((f"{name} {dtype}", case) for name, case in cases_of_floats(dtype))
    for dtype in torch.float32, torch.float64, torch.complex64:
        yield from ((f"{name} {dtype}", case) for name, case in cases_of_solvers(dtype))
    for backend in "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION", "MATH":
        for dtype in FLOATS[:2]:
            yield f"{backend} {dtype}", partial(attention, getattr(SDPBackend, backend), dtype)
    yield (
        "int8",
        lambda: torch._int_mm(
            values(64, 128, dtype=torch.int8), values(64, 128, dtype=torch.int8).T
        ),
    )
    yield "unique", lambda: values(5000, dtype=torch.int32).unique()
    yield "fp8", fp8_product
    yield "two of four", two_of_four
    yield "all_reduce", all_reduce


def bits_of(result: object) -> bytes:
    if isinstance(result, torch.Tensor):
        flat = result.detach().cpu().resolve_conj().flatten().clone()
        return bytes(flat.view(torch.uint8).numpy())
    assert isinstance(result, tuple | list)
    return b"".join(map(bits_of, result))


def print_results(device: str) -> None:
    torch.backends.cudnn.deterministic = True
    torch.set_num_threads(1)
    torch.set_default_device(device)
    results = {}
    for name, case in cases():
        try:
            torch.manual_seed(0)
            results[name] = hashlib.sha256(bits_of(case())).hexdigest()
        except Exception as error:
            results[name] = "failed: " + str(error)[:80]
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    print(json.dumps({"results": results, "mapped": sorted(mapped)}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--forked", action="store_true", help="in a child forked after the import")
    options = parser.parse_args()
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    if options.forked:
        multiprocessing.get_context("fork").Process(
            target=print_results, args=[options.device]
        ).start()
    else:
        print_results(options.device)
