"""Plots as SVG images to embed. They hold no text of the user's, so they need no CJK font."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

_BLUE, _ORANGE, _GREY = "#1f6fb2", "#d9730d", "#8a939e"


def _axes() -> Any:
    axes = Figure(figsize=(4.6, 3), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _address(axes: Any) -> str:
    image = io.BytesIO()
    if not axes.figure.legends:
        axes.legend(frameon=False)
    axes.figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def learning_curve(
    history: Sequence[Mapping[str, float]], lines: Mapping[str, str], kept: int
) -> str:
    """Plots scores by epoch. `lines` maps keys of `history` to their names in the legend."""
    axes = _axes()
    epochs = [entry["epoch"] for entry in history]
    for (key, name), colour in zip(lines.items(), (_BLUE, _ORANGE), strict=True):
        if key in history[0]:
            axes.plot(epochs, [entry[key] for entry in history], ".-", color=colour, label=name)
    axes.axvline(kept, color=_GREY, linestyle=":", label="epoch kept")
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _address(axes)


def deletion_curves(by_ranking: Mapping[str, Any], measure: str) -> str:
    """Plots one measure of each ranking against the share of tokens deleted."""
    axes = _axes()
    styles = {"attention": ("#8e5bd8", "o-"), "evidence": (_BLUE, "s-"), "random": (_GREY, ":")}
    others = iter([(_ORANGE, "v--"), ("#2e9467", "^--"), ("#3b4553", "x--")])
    for name, found in by_ranking.items():
        shares, falls = zip(*found[measure]["by_share"].items(), strict=True)
        colour, style = styles.get(name) or next(others)
        places = [f"{float(share):.0%}" for share in shares]
        axes.plot(places, falls, style, color=colour, markersize=4, label=name.replace("_", " "))
    axes.set(xlabel="top share of the tokens", ylabel="fall in probability")
    axes.figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8)
    return _address(axes)


def f1_by_frequency(per_label: Mapping[str, Mapping[str, float]], tail: Sequence[str]) -> str:
    """Plots each label's F1 against its number of training rows."""
    axes = _axes()
    for name, colour, in_tail in ("other labels", _BLUE, False), ("rarest quarter", _ORANGE, True):
        chosen = [s for label, s in per_label.items() if (label in tail) == in_tail]
        rows = [max(scores["train_rows"], 1) for scores in chosen]
        axes.scatter(rows, [s["f1"] for s in chosen], s=18, color=colour, alpha=0.8, label=name)
    axes.set(xscale="log", xlabel="training rows of the label", ylabel="F1", ylim=(-0.04, 1.04))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _address(axes)
