"""Runs each op's examples through Triton's own autotuner, and keeps its choices."""

from __future__ import annotations

import ast
import json
import re
from typing import Any
from unittest import mock

from triton.runtime.autotuner import Autotuner

from .. import _sizes
from .._op_info import OpInfo
from . import _build, _table
from ._declaration import Declaration, Module
from ._tensors import SYMBOLS, Real, dtype_of
from ._trace import BuildError, describe

_ARGUMENT = re.compile(r"(\w+)\s*=\s*(?:(\w+)\[([^\]]*)\](?::([^,]+?)\.\.([^,]+))?|([^,]+))")


def _random(torch: Any, dtype: Any, shape: list[int], low: str = "", high: str = "") -> Real:
    kind = getattr(torch, dtype_of(dtype).long_name)
    least, most = float(low or (-1 if kind.is_signed else 0)), float(high or 1)
    if kind.is_floating_point:
        return Real(torch.empty(shape, device="cuda").uniform_(least, most).to(kind))
    return Real(torch.randint(int(least), int(most) + 1, shape, device="cuda").to(kind))


def _arguments(torch: Any, info: OpInfo, example: str) -> list[Any]:
    named: dict[str, Any] = {arg.name: arg.default for arg in info.args}
    for name, dtype, shape, low, high, scalar in _ARGUMENT.findall(example):
        if name not in named:
            raise BuildError(f"there is no argument '{name}'")
        sizes = [int(size) for size in shape.replace(",", " ").split()]
        named[name] = _random(torch, dtype, sizes, low, high) if dtype else ast.literal_eval(scalar)
    values: list[Any] = list(named.values())
    for output in json.loads(info._parsed)["outputs"]:
        condition = True if output["condition"] is None else values[output["condition"]]
        if values[output["position"]] is None and condition is not None and condition is not False:
            dtype = _sizes.evaluate(output["dtype"], values, SYMBOLS)
            shape = _sizes.shape_of(output["shape"], values, SYMBOLS)
            values[output["position"]] = _random(torch, dtype, shape)
    return values


def _rows_of(torch: Any, op: Declaration, info: OpInfo) -> list[tuple[str, _table.Row]]:
    rows, tritons_own = [], Autotuner.run

    def run(tuner: Any, /, *args: Any, **kwargs: Any) -> None:
        tritons_own(tuner, *args, **kwargs)
        sizes, others = _table.key_of(
            tuner, dict(zip(tuner.arg_names, args, strict=False)) | kwargs
        )
        config = _table.as_json(tuner.best_config.all_kwargs())
        rows.append((_table.name_of(tuner), {"sizes": sizes, "others": others, "config": config}))

    for example in op.examples:
        try:
            with mock.patch.object(Autotuner, "run", run):
                op.call_with(_arguments(torch, info, example))
        except Exception as error:
            raise BuildError(f"{op.name}({example}): {describe(error)}") from error
    return rows


def tune(module: Module) -> list[_table.Row]:
    """Replaces the table's rows for the current GPU, and gives the new ones."""
    try:
        import torch
    except ImportError:
        raise BuildError("tuning needs PyTorch, as Triton's autotuner does") from None
    if not torch.cuda.is_available():
        raise BuildError("tuning needs a GPU, and PyTorch sees none")
    infos, table = _build.parse_declarations(module), _table.read(module.table_path)
    kernels: dict[str, list[_table.Row]] = {}
    for op in module.ops:
        for kernel, row in _rows_of(torch, op, infos[op.name]):
            if row not in kernels.setdefault(kernel, []):
                kernels[kernel].append(row)
    if not kernels:
        raise BuildError("nothing was tuned. Give `examples` to the ops that use triton.autotune")
    gpu = "sm{}{}".format(*torch.cuda.get_device_capability())
    _table.write(module.table_path, table | {gpu: kernels})
    return [{"kernel": kernel, **row} for kernel, rows in kernels.items() for row in rows]
