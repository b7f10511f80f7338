"""Plots as SVG images to embed. They hold only numbers: the page words titles and legends."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter


class Style(NamedTuple):
    """How a series is drawn. Each has a shape of its own, so that colour is not the only cue."""

    colour: str
    marker: str  # For matplotlib.
    symbol: str  # The same shape, for the legend.


class Plot(NamedTuple):
    """An image, and the style of each of its series by key."""

    address: str
    legend: dict[str, Style]


_STYLES = (
    Style("#1456a0", "o", "●"),
    Style("#b4530a", "s", "■"),
    Style("#7443c4", "^", "▲"),
    Style("#1d7a4f", "v", "▼"),
    Style("#1b2430", "D", "◆"),
    Style("#66717f", "x", "×"),
)


def _axes() -> Any:
    axes = Figure(figsize=(4.2, 2.6), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _drawn(axes: Any, series: Mapping[str, Sequence[Any]], line: str = "-") -> Plot:
    """Draws each series of (x, y) pairs."""
    legend = dict(zip(series, _STYLES, strict=False))
    for key, style in legend.items():
        points = zip(*series[key], strict=True)
        axes.plot(*points, style.marker + line, color=style.colour, markersize=4)
    image = io.BytesIO()
    axes.figure.savefig(image, format="svg", metadata={"Date": None})
    return Plot("data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode(), legend)


def learning_curve(history: Sequence[Mapping[str, float]], keys: Iterable[str], kept: int) -> Plot:
    """Plots those of the `keys` that `history` has by epoch, and marks the epoch `kept`."""
    axes = _axes()
    axes.axvline(kept, color=_STYLES[-1].colour, linestyle=":")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    present = (key for key in keys if key in history[0])
    return _drawn(axes, {key: [(each["epoch"], each[key]) for each in history] for key in present})


def deletion_curves(by_ranking: Mapping[str, Any], measure: str) -> Plot:
    """Plots one measure of each ranking against the share of tokens deleted."""
    axes = _axes()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    series = {
        name: [(f"{float(share):.0%}", fall) for share, fall in found[measure]["by_share"].items()]
        for name, found in by_ranking.items()
    }
    return _drawn(axes, series)


def f1_by_frequency(per_label: Mapping[str, Mapping[str, float]], tail: Sequence[str]) -> Plot:
    """Plots each label's F1 against its number of training rows."""
    axes = _axes()
    axes.set(xscale="log", ylim=(-0.04, 1.04))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    series: dict[str, list[tuple[float, float]]] = {"other_labels": [], "rare_labels": []}
    for label, scores in per_label.items():
        point = max(scores["train_rows"], 1), scores["f1"]
        series["rare_labels" if label in tail else "other_labels"].append(point)
    return _drawn(axes, {key: points for key, points in series.items() if points}, line="")
