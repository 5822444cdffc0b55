"""The paper's figures. Each has one panel for each run, and gives its points for DVC's plots."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ctrlcot.report.scores import Scores, grouped, mean_tokens
from ctrlcot.store.records import NO_STRENGTH, PLUS, PLUS_UNLIMITED, Trace

Point = dict[str, Any]  # run, series, and the two coordinates

# Okabe and Ito's colours, which stay apart in colour-blind eyes.
_COLOURS = {
    "Original": "#000000", "LC-Prompt": "#CC79A7", "Truncation": "#999999", "TokenSkip": "#0072B2",
    "TokenSkip (scaled cap)": "#56B4E9", "CtrlCoT": "#D55E00", "BFR": "#009E73",
    PLUS: "#E69F00", PLUS_UNLIMITED: "#8C6200", "FS-BoN": "#332288",
}  # fmt: skip
# For any other series, Tol's colours. Matplotlib's own begin with near copies of TokenSkip's and CtrlCoT's.
_OTHER_COLOURS = ["#882255", "#999933", "#44AA99", "#661100", "#AA4499"]
_MUTED = "#AAAAAA"
# More series than this cannot be told apart, so only the ones that the comparison is about keep their colours.
_MOST_COLOURS = 6
_FOCUS = ("Original", "TokenSkip", "CtrlCoT", "FS-BoN", PLUS)
_MARKERS = "osD^v*PXh<>pd"
_LABELS = {
    "tokens": "Reasoning tokens",
    "total_tokens": "All tokens",
    "accuracy": "Accuracy (%)",
    "level": "Difficulty level",
    "budget": "Requested budget",
}
# Dollar signs in a run's name or an output are text, and the same figure gives the same bytes.
_STYLE = {"text.parse_math": False, "svg.hashsalt": "ctrlcot", "axes.spines.top": False, "axes.spines.right": False}


@dataclass(frozen=True)
class Plot:
    title: str
    x: str
    y: str
    points: list[Point]


def curves(
    title: str, scores: Mapping[str, Scores], methods: Sequence[str] | None = None, length: str = "tokens"
) -> Plot:
    """Accuracy against length: Figures 1, 4, 5a and 5b."""
    points = [
        {"run": run, "series": method} | {k: cell[k] for k in (length, "accuracy", "accuracy_low", "accuracy_high")}
        for run, own in scores.items()
        for method, cells in own.items()
        for cell in sorted(cells.values(), key=lambda cell: cell[length])
        if methods is None or method in methods
    ]
    return Plot(title, length, "accuracy", points)


def by_difficulty(traces: Mapping[str, Sequence[Trace]]) -> Plot:
    points = [
        {
            "run": run,
            "series": method,
            "level": level,
            "tokens": round(mean_tokens(t for t in own if t.level == level), 2),
        }
        for run, all_traces in traces.items()
        for (method, _), own in grouped(all_traces).items()
        for level in sorted({trace.level for trace in own if trace.level is not None})
        if method in ("Original", "BFR")
    ]
    return Plot("Figure 5c: length by difficulty", "level", "tokens", points)


def spectrum(traces: Mapping[str, Sequence[Trace]]) -> Plot:
    points = [
        {"run": run, "series": "CtrlCoT", "budget": own[0].budget, "tokens": round(mean_tokens(own), 2)}
        for run, all_traces in traces.items()
        for own in grouped(all_traces).values()
    ]
    return Plot("Figure 7: the length spectrum", "budget", "tokens", points)


def _guides(axes: Axes, original: Point, length: str) -> None:
    """Where the two lines cross, a method has halved the length at no cost."""
    style: dict[str, Any] = {"color": _COLOURS["Original"], "linewidth": 0.7, "alpha": 0.6, "zorder": 1}
    axes.axhline(original["accuracy"], linestyle="--", label="Original's accuracy", **style)
    axes.axvline(original[length] / 2, linestyle=":", label="Half its length", **style)
    axes.set_xlim(left=0)


def _panel(axes: Axes, plot: Plot, points: list[Point]) -> None:
    series = defaultdict(list)
    for point in points:
        series[point["series"]].append(point)
    axes.set_prop_cycle(color=_OTHER_COLOURS)
    crowded = len(series) > _MOST_COLOURS and "Original" in series
    muted = [name for name in series if crowded and name not in _FOCUS]
    for marker, name in zip(cycle(_MARKERS), sorted(series, key=muted.__contains__)):
        x, y = [point[plot.x] for point in series[name]], [point[plot.y] for point in series[name]]
        if name in muted:
            axes.plot(x, y, marker=marker, label=name, color=_MUTED, linewidth=0.7, markersize=4, zorder=2)
            continue
        width = 3 if name == PLUS else 1.5
        (line,) = axes.plot(x, y, marker=marker, label=name, color=_COLOURS.get(name), linewidth=width, zorder=3)
        if plot.y == "accuracy":
            low, high = ([point[f"accuracy_{side}"] for point in series[name]] for side in ("low", "high"))
            axes.vlines(x, low, high, color=line.get_color(), alpha=0.3, linewidth=1)
    if plot.y == "accuracy" and "Original" in series:
        _guides(axes, series["Original"][0], plot.x)
    if plot.x == "budget":
        axes.axline((0, 0), slope=1, color="#999999", linestyle="--", label="As requested")
    if plot.x == "level":
        axes.set_xticks(sorted({point["level"] for point in points}))
    if plot.y == "tokens":
        axes.set_ylim(bottom=0)
    axes.set(xlabel=_LABELS[plot.x], ylabel=_LABELS[plot.y], title=points[0]["run"])
    axes.grid(alpha=0.2)
    axes.legend(fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _save(draw: Callable[[], Figure], stem: Path) -> None:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = draw()
        figure.savefig(stem.with_suffix(".svg"), metadata={"Date": None})
        figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})
        figure.savefig(stem.with_suffix(".png"), dpi=130)


def save_plot(plot: Plot, note: str, stem: Path) -> None:
    runs = list(dict.fromkeys(point["run"] for point in plot.points))

    def draw() -> Figure:
        columns, rows = min(2, len(runs)) or 1, math.ceil(len(runs) / 2) or 1
        figure = Figure((7.5 * columns, 4 * rows + 0.5), layout="constrained")
        figure.suptitle(plot.title)
        bars = "Bars are 95% Wilson intervals. " if plot.y == "accuracy" and runs else ""
        figure.supxlabel(textwrap.fill(bars + note, 120 * columns), fontsize=8)
        for number, run in enumerate(runs, 1):
            _panel(figure.add_subplot(rows, columns, number), plot, [p for p in plot.points if p["run"] == run])
        if not runs:
            figure.text(0.5, 0.5, "Not run: no run of this experiment has the data for it.", ha="center")
        return figure

    _save(draw, stem)


def cases(traces: Sequence[Trace], strength: str) -> list[list[Trace]]:
    """Original, TokenSkip and CtrlCoT on the first problem that CtrlCoT wins, and on the first it loses."""
    groups = grouped(traces)
    columns = [
        groups.get(key, []) for key in [("Original", NO_STRENGTH), ("TokenSkip", strength), ("CtrlCoT", strength)]
    ]
    problems = [list(row) for row in zip(*columns, strict=False)]
    won, lost = ([row for row in problems if row[a].correct and not row[b].correct] for a, b in ((2, 1), (1, 2)))
    return won[:1] + lost[:1] or problems[:1]


def _wrapped(text: str, width: int, most: int) -> str:
    printable = "".join(character if character.isprintable() or character == "\n" else " " for character in text)
    lines = [part for line in printable.splitlines() for part in textwrap.wrap(line, width)]
    return "\n".join(lines if len(lines) <= most else [*lines[: most - 1], "[…]"])


def save_cases(chosen: Mapping[str, list[list[Trace]]], note: str, stem: Path) -> None:
    rows = [(run, row) for run, own in chosen.items() for row in own]

    def draw() -> Figure:
        figure = Figure((13, 4.6 * len(rows) + 0.7), layout="constrained")
        figure.suptitle("Figure 6: the first problem that CtrlCoT wins against TokenSkip, and the first that it loses")
        figure.supxlabel(note, fontsize=8)
        for part, (run, row) in zip(figure.subfigures(len(rows) or 1, 1, squeeze=False)[:, 0], rows, strict=False):
            part.suptitle(_wrapped(f"{run}: {row[0].question} (Answer: {row[0].gold})", 170, 3), fontsize=9)
            for axes, trace in zip(part.subplots(1, 3), row, strict=True):
                axes.set_axis_off()
                verdict = "correct" if trace.correct else "wrong"
                axes.set_title(
                    f"{trace.method}: {trace.tokens} tokens, {verdict}",
                    color=_COLOURS[trace.method],
                    fontsize=10,
                    loc="left",
                )
                axes.text(
                    0, 1, _wrapped(trace.text, 62, 28), va="top", family="monospace", fontsize=7.5, in_layout=False
                )
        return figure

    _save(draw, stem)
