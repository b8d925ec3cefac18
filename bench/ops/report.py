"""Turns the benchmark's results into tables and a chart."""

from __future__ import annotations

import importlib.util
import math
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path

from results import (
    AWKWARD,
    COMPILE,
    COPY,
    EAGER,
    FLASHINFER,
    PRECISE,
    SGLANG,
    SGLANG_HAS,
    TUNED,
    Result,
    Times,
    fastest_peer,
    speedup,
)

TIMES = "\N{MULTIPLICATION SIGN}"
PEER_LETTERS = {SGLANG: "S", FLASHINFER: "F", COMPILE: "C", EAGER: "E"}


def table(header: list[str], rows: Iterable[list[str]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["---:"] * (len(header) - text_columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def as_ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}{TIMES}"


def as_time(time: float) -> str:
    return f"{time:.{2 if time < 10 else 1 if time < 100 else 0}f}"


def as_cell(times: Times) -> str:
    if TUNED not in times:
        return "missing"
    peer = fastest_peer(times)
    if peer is None:
        return as_time(times[TUNED])
    return f"{as_time(times[TUNED])}, {as_ratio(speedup(times))} {PEER_LETTERS[peer.split(',')[0]]}"


def grouped(results: list[Result], key: Callable[[Result], str]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def line_of(result: Result) -> str:
    return f"{result.label}, {result.width}"


def present(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None and value > 0]


def summary_row(family: str, results: list[Result]) -> list[str]:
    row = [family]
    for cells in ([each.times for each in results], [each.fresh_times for each in results]):
        ratios = present(map(speedup, cells))
        row += (
            [as_ratio(statistics.geometric_mean(ratios)), as_ratio(min(ratios))]
            if ratios
            else ["", ""]
        )
    precise = present(
        each.times.get(PRECISE, 0) / each.times.get(TUNED, math.inf) for each in results
    )
    return [*row, as_ratio(statistics.geometric_mean(precise) if precise else None)]


def summary(families: dict[str, list[Result]]) -> str:
    header = [
        "family",
        "back to back",
        "worst cell",
        "fresh input",
        "worst cell",
        "`sm100`'s time over `sm90`'s",
    ]
    return table(header, (summary_row(*family) for family in families.items()))


def against_sglang(results: list[Result], variant: str) -> list[str]:
    ratios = []
    for times in (result.times for result in results if variant in result.times):
        theirs = [time for name, time in times.items() if name.startswith(SGLANG)]
        ratios += [min(theirs) / times[variant]] if theirs else []
    if not ratios:
        return []
    mean, worst = as_ratio(statistics.geometric_mean(ratios)), as_ratio(min(ratios))
    return [f"On SGLang's own ops, `{variant}` is {mean} as fast as SGLang, and {worst} at worst."]


def family_table(results: list[Result]) -> str:
    counts = sorted({result.rows for result in results})
    rows = []
    for line, members in grouped(results, line_of).items():
        by_rows = {result.rows: result for result in members}
        for first, fresh in ((line, False), ("fresh input", True)):
            cells = (by_rows[n].fresh_times if fresh else by_rows[n].times for n in counts)
            rows.append([f"*{first}*" if fresh else first, *map(as_cell, cells)])
    return table(["op, width", *map(str, counts)], rows)


def copy_table(results: list[Result]) -> str:
    rows = (
        [
            line_of(each),
            str(each.rows),
            as_cell(each.times),
            f"{each.times[COPY] / each.times.get(TUNED, math.inf):.0%}",
        ]
        for each in results
    )
    return table(["op, width", "rows", "time", "share of a copy's speed"], rows)


def error_table(results: list[Result]) -> str:
    rows = []
    dtypes = list(dict.fromkeys(dtype for result in results for dtype in result.errors))
    for label, members in grouped(
        [each for each in results if each.errors], lambda each: each.label
    ).items():
        worst = (max(max(each.errors[dtype].values()) for each in members) for dtype in dtypes)
        rows.append([label, *(f"{error:.1e}" for error in worst)])
    return table(["op", *dtypes], rows)


def markdown(gpu: str, versions: dict[str, str], results: list[Result]) -> str:
    software = ", ".join(f"{name} {version}" for name, version in versions.items())
    families = grouped(results, lambda result: result.family)
    awkward = families.pop(AWKWARD, [])
    parts = [f"{gpu}; {software}.", "## Summary", summary(families)]
    for variant in TUNED, PRECISE:
        parts += against_sglang(families.get(SGLANG_HAS, []), variant)
    parts.append("## Microseconds per call")
    for family, members in families.items():
        parts += [f"### {family}", family_table(members)]
    parts += [f"### {AWKWARD}", copy_table(awkward)]
    parts += ["## Worst error against float64", error_table(results)]
    missing = {
        f"- {name}, {result.label}: {why}"
        for result in results
        for name, why in result.missing.items()
    }
    if missing:
        parts += ["## Why figures are missing", "\n".join(sorted(missing))]
    return "\n\n".join(parts) + "\n"


def draw_chart(gpu: str, results: list[Result], path: Path) -> None:
    """A line for each op, with a dot for each shape."""
    raced = [result for result in results if speedup(result.times) is not None]
    if not raced:
        return
    if importlib.util.find_spec("matplotlib") is None:
        print("No chart: matplotlib is not installed.")
        return
    import matplotlib as mpl
    from matplotlib.figure import Figure

    ops = list(dict.fromkeys(result.label for result in raced))
    figure = Figure(figsize=(8.5, 1.4 + 0.3 * len(ops)), layout="constrained")
    axes = figure.add_subplot()
    for label, color, least, most in (
        ("1 row", "#e69f00", 1, 1),
        ("2 to 256 rows", "#009e73", 2, 256),
        ("more rows", "#0072b2", 257, float("inf")),
    ):
        group = [result for result in raced if least <= result.rows <= most]
        speedups = present(speedup(result.times) for result in group)
        lines = [ops.index(result.label) for result in group]
        axes.scatter(speedups, lines, color=color, label=label, alpha=0.8, zorder=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    ticks = [tick for tick in (0.8, 1, 1.2, 1.5, 2, 3, 5, 10, 20, 50) if tick < axes.get_xlim()[1]]
    axes.set_xticks(ticks, [f"{tick}{TIMES}" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(ops)), [op.replace("`", "") for op in ops], family="monospace")
    axes.invert_yaxis()
    axes.grid(color="#e4e4e4")
    axes.set_xlabel("speed-up over the fastest peer, back to back")
    axes.set_title(f"common_ops sm90 on {gpu}")
    axes.legend(loc="upper right")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "archload"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
