"""Turns the benchmark's results into tables and a chart."""

from __future__ import annotations

import importlib.util
import statistics
from collections.abc import Iterable
from pathlib import Path

from results import COPY, GENERIC, PEERS, PRECISE, SEPARATE, TUNED, TUNED_NO_PDL, Result

VARIANTS = (TUNED, PRECISE, GENERIC)
COLUMNS = (TUNED, TUNED_NO_PDL, PRECISE, GENERIC, *PEERS, COPY)
TIMES = "\N{MULTIPLICATION SIGN}"


def table(header: list[str], rows: Iterable[list[str]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["---:"] * (len(header) - text_columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def as_ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}{TIMES}"


def as_percent(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"


def as_time(result: Result, name: str) -> str:
    if name not in result.times:
        return "missing" if name in result.missing else ""
    time = result.times[name]
    return f"{time:.{2 if time < 10 else 1 if time < 1000 else 0}f}"


def by_family(results: list[Result]) -> dict[str, list[Result]]:
    families: dict[str, list[Result]] = {}
    for result in results:
        families.setdefault(result.family, []).append(result)
    return families


def present(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def summary_row(family: str, results: list[Result]) -> list[str]:
    same = present(result.speedup() for result in results)
    default = present(result.speedup(same_settings=False) for result in results)
    large = [result for result in results if result.large]
    return [
        family,
        as_ratio(statistics.geometric_mean(same) if same else None),
        as_ratio(min(same, default=None)),
        as_ratio(statistics.geometric_mean(default) if default else None),
        as_percent(min(present(result.ratio(COPY, TUNED) for result in large), default=None)),
        as_ratio(max(present(result.ratio(PRECISE, TUNED) for result in large), default=None)),
    ]


def summary(results: list[Result]) -> str:
    header = [
        "family",
        "speed-up, geometric mean",
        "worst cell",
        "mean with PDL always on",
        "least share of copy, large shapes",
        "sm100's time over sm90's, large shapes",
    ]
    return table(header, (summary_row(*family) for family in by_family(results).items()))


def family_table(results: list[Result]) -> str:
    names = [
        name
        for name in (*COLUMNS, SEPARATE)
        if any(name in result.times or name in result.missing for result in results)
    ]
    rows = (
        [
            f"`{result.op}`",
            result.shape,
            *(as_time(result, name) for name in names),
            as_ratio(result.speedup()),
            as_percent(result.ratio(COPY, TUNED) if result.large else None),
        ]
        for result in results
    )
    return table(["op", "shape", *names, "speed-up", "of copy"], rows, 2)


def error_table(results: list[Result]) -> str:
    worst: dict[str, dict[str, float]] = {}
    for result in results:
        for dtype, errors in result.errors.items():
            for variant, error in errors.items():
                row = worst.setdefault(result.op, {})
                row[f"{dtype} {variant}"] = max(error, row.get(f"{dtype} {variant}", 0))
    columns = list(dict.fromkeys(column for row in worst.values() for column in row))
    rows = ([f"`{op}`", *(f"{row[key]:.1e}" for key in columns)] for op, row in worst.items())
    return table(["op", *columns], rows)


def markdown(gpu: str, versions: dict[str, str], results: list[Result]) -> str:
    software = ", ".join(f"{name} {version}" for name, version in versions.items())
    parts = [f"{gpu}; {software}.", "## Summary", summary(results), "## Microseconds per launch"]
    for family, members in by_family(results).items():
        parts += [f"### {family[0].upper()}{family[1:]}", family_table(members)]
    parts += ["## Worst error against float64", error_table(results)]
    missing = {
        f"- {name}, `{result.op}`: {why}"
        for result in results
        for name, why in result.missing.items()
    }
    if missing:
        parts += ["## Why figures are missing", "\n".join(sorted(missing))]
    return "\n\n".join(parts) + "\n"


def draw_chart(gpu: str, results: list[Result], path: Path) -> None:
    """A line for each op, with a dot for each shape."""
    raced = [result for result in results if result.speedup() is not None]
    if not raced:
        return
    if importlib.util.find_spec("matplotlib") is None:
        print("No chart: matplotlib is not installed.")
        return
    import matplotlib as mpl
    from matplotlib.figure import Figure

    ops = list(dict.fromkeys(result.op for result in raced))
    figure = Figure(figsize=(8.5, 1.4 + 0.3 * len(ops)), layout="constrained")
    axes = figure.add_subplot()
    for label, color, least, most in (
        ("1 row", "#e69f00", 1, 1),
        ("2 to 256 rows", "#009e73", 2, 256),
        ("more rows", "#0072b2", 257, float("inf")),
    ):
        group = [result for result in raced if least <= result.rows <= most]
        speedups = present(result.speedup() for result in group)
        lines = [ops.index(result.op) for result in group]
        axes.scatter(speedups, lines, color=color, label=label, alpha=0.8, zorder=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    ticks = [tick for tick in (1, 1.2, 1.5, 2, 3, 5, 10, 20, 50) if tick < axes.get_xlim()[1]]
    axes.set_xticks(ticks, [f"{tick}{TIMES}" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(ops)), ops, family="monospace")
    axes.invert_yaxis()
    axes.grid(color="#e4e4e4")
    axes.set_xlabel("speed-up over the fastest peer, same launch settings")
    axes.set_title(f"common_ops sm90 on {gpu}")
    axes.legend(loc="upper right")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "archload"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
