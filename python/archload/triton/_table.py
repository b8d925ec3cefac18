"""The table of tuned configurations: for each GPU and kernel, a row for each timed call."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ._numbers import Number, code_of, kind_of, plain
from ._tensors import dtype_of
from ._trace import BuildError, current

Row = dict[str, Any]
Table = dict[str, dict[str, list[Row]]]


def name_of(tuner: Any) -> str:
    return str(tuner.base_fn.__name__)


def as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str))


def read(path: Path) -> Table:
    if not path.exists():
        return {}
    try:
        table: Table = json.loads(path.read_bytes())
        for kernels in table.values():
            for row in (row for rows in kernels.values() for row in rows):
                row["sizes"].keys(), row["others"].keys(), row["config"].keys()
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BuildError(f"{path} is not a table that `archload tune` wrote: {error!r}") from None
    return table


def write(path: Path, table: Table) -> None:
    """With a line for each row, so that a change is easy to review."""

    def nested(value: Any, indent: str) -> str:
        if isinstance(value, list):
            return "[\n" + ",\n".join(f"{indent}  {json.dumps(v)}" for v in value) + f"\n{indent}]"
        lines = [f'{indent}  "{k}": {nested(value[k], indent + "  ")}' for k in sorted(value)]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

    draft = path.with_suffix(".new")
    draft.write_text(nested(table, "") + "\n", encoding="utf-8")
    draft.replace(path)


def key_of(tuner: Any, arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The integers of the autotuner's key, and the rest of it with the tensors' dtypes."""
    sizes, others = {}, {}
    for name in tuner.arg_names:
        value = plain(arguments.get(name))
        if hasattr(value, "block_shape"):
            value = value.base
        if hasattr(value, "data_ptr"):
            others[name] = dtype_of(value.dtype).long_name
        elif name in tuner.keys and kind_of(value) is int:
            sizes[name] = value
        elif name in tuner.keys and kind_of(value) is not float:
            others[name] = as_json(value)
    return sizes, others


def choose(table: Table, gpu: str, tuner: Any, arguments: dict[str, Any]) -> Any:
    """The configuration of the nearest row. None if no row has the call's dtypes."""
    sizes, others = key_of(tuner, arguments)
    rows = table.get(gpu, {}).get(name_of(tuner), [])
    configs = [as_json(config.all_kwargs()) for config in tuner.configs]
    if any(row["config"] not in configs for row in rows):
        raise BuildError(
            f"the table has a configuration that {name_of(tuner)} no longer has. Run `archload "
            f"tune` again on {gpu}, or delete its rows"
        )
    rows = [row for row in rows if row["others"] == others and {*row["sizes"]} == {*sizes}]
    picks = [configs.index(row["config"]) for row in rows]
    if len(set(picks)) <= 1 or not sizes:
        return tuner.configs[picks[0]] if picks else None
    timed = ", ".join("{" + ", ".join(code_of(r["sizes"][n]) for n in sizes) + "}" for r in rows)
    key = ", ".join(map(code_of, sizes.values()))
    pick = Number.define(
        f"[&] {{ static const int64_t timed[][{len(sizes)}] = {{{timed}}}; "
        f"static const int picks[] = {{{', '.join(map(str, picks))}}}; "
        f"return picks[nearest(timed, {{{key}}})]; }}()",
        int,
        "the table",
    )
    *firsts, last = sorted(set(picks))
    current().facts.narrow(pick.name, firsts[0], last)
    return tuner.configs[next((index for index in firsts if pick == index), last)]
