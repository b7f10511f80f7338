"""The benchmark's scores as tables and a plot."""

import functools
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from experiments import scoring
from experiments.accuracy import OURS, TITLES, Comparison
from experiments.tables import Table

_HEADS = [scoring.NAMES[name] for name in scoring.MAIN]


def score_table(comparisons: dict[str, Comparison]) -> Table:
    rows: list[list[Any]] = []
    for name, (judge, outcomes) in comparisons.items():
        for method, outcome in outcomes.items():
            folds = outcome.runs[0]
            title = TITLES[method] + " (unconverged)" * any(run["unconverged"] for run in folds)
            setting = ", ".join(f"{key} {value}" for key, value in folds[0]["setting"].items())
            scores = (judge.spread(outcome.predictions, score) for score in scoring.MAIN)
            rows.append([name, title, *scores, round(outcome.seconds), setting or "defaults"])
    return Table("Scores", ["Data", "Method", *_HEADS, "Train, s", "Setting"], rows)


def lead_table(comparisons: dict[str, Comparison]) -> Table:
    """The default less the peer that is best at each score."""
    rows = []
    for name, comparison in comparisons.items():
        (judge, outcomes), row = comparison, [name]
        for score in scoring.MAIN:
            peers = (method for method in outcomes if method not in OURS)
            best = max(peers, key=functools.partial(comparison.mean, score=score))
            runs = outcomes["das_jax"].predictions, outcomes[best].predictions
            row.append(f"{judge.difference(*runs, score)}, {TITLES[best]}")
        rows.append(row)
    return Table("Lead over the best peer", ["Data", *_HEADS], rows)


def plot(comparisons: dict[str, Comparison], path: Path) -> None:
    figure = Figure(figsize=(2.7 * len(comparisons) + 0.5, 3.3), layout="constrained")
    panels = figure.subplots(1, len(comparisons), squeeze=False)[0]
    for axes, (name, comparison) in zip(panels, comparisons.items(), strict=True):
        for method, outcome in comparison.outcomes.items():
            number = list(TITLES).index(method)
            style = {"color": f"C{number}", "marker": "**osD^P"[number]}
            f1 = comparison.mean(method, "macro_f1")
            size = 170 if style["marker"] == "*" else 45
            axes.scatter(outcome.seconds, f1, size, label=TITLES[method], **style)
        axes.set(title=name, xscale="log", xlim=(0.7, 900), xlabel="training time, s")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(y=0.12)
        axes.grid(alpha=0.25)
    panels[0].set_ylabel("test macro-F1")
    marks = {
        name: mark
        for a in panels
        for mark, name in zip(*a.get_legend_handles_labels(), strict=True)
    }
    figure.legend(marks.values(), marks, loc="outside lower center", ncols=len(marks))
    figure.savefig(path, dpi=110)
