"""Figures 9 and 10, and the two biases. Each is a table, and a plot of that table."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from experiments.das import settings
from experiments.das.study import Study
from experiments.tables import Spread, Table


def macro_f1(
    title: str,
    axis: str,
    values: Sequence[Any],
    methods: Sequence[str],
    named: Callable[[str, Any], str],
    study: Study,
) -> Table:
    rows = [
        [
            value,
            *(study.judge.spread(study.predictions(named(m, value)), "macro_f1") for m in methods),
        ]
        for value in values
    ]
    return Table(f"{title}, {study.name}", [axis, *methods], rows)


def label_bias(study: Study) -> Table:
    """How often labels are predicted, for every hundred rows that have them. No bias gives 100."""
    judge, rows = study.judge, []
    ordered = sorted(judge.counts, key=lambda label: (judge.counts[label], label))
    quarters = np.array_split(np.array(ordered, object), 4)
    for name, labels in zip(("rarest", "second", "third", "commonest"), quarters, strict=True):
        if due := sum(label in set(labels) for label in judge.gold):
            given = (
                [np.isin(r, list(labels)).sum() for r in study.predictions(m)]
                for m in settings.MAIN
            )
            rows.append([name, *(Spread.of(100 * np.array(counts) / due) for counts in given)])
    title = f"Label-caused bias: predictions for 100 rows, {study.name}"
    return Table(title, ["Quarter of the labels", *settings.MAIN], rows)


def word_bias(study: Study) -> Table:
    """The gold label's attention to a word, by the number of labels that the word occurs in."""
    found = [[each.result["attention"] for each in study.done[m]] for m in settings.MAIN]
    rows = [
        [f"{2**n} to {2 ** (n + 1) - 1}" if n else "1"]
        + [Spread.of([seed[n] for seed in seeds]) for seeds in found]
        for n, first in enumerate(found[0][0])
        if first is not None
    ]
    title = f"Word-caused bias: attention, % of an even share, {study.name}"
    return Table(title, ["Labels that the word occurs in", *settings.MAIN], rows)


def plot(tables: Sequence[Table], measures: Sequence[str], path: Path) -> None:
    """One panel a table, and one line for each column after the first."""
    figure = Figure(figsize=(4.4 * len(tables) + 0.6, 3.4), layout="constrained")
    panels = figure.subplots(1, len(tables), squeeze=False)[0]
    for axes, table, measure in zip(panels, tables, measures, strict=True):
        places, *columns = zip(*table.rows, strict=True)
        for method, column in zip(table.header[1:], columns, strict=True):
            number = settings.MAIN.index(method)
            means, deviations = [c.mean for c in column], [c.sd or 0 for c in column]
            style = {"color": f"C{number}", "marker": "os^D"[number], "capsize": 3}
            axes.errorbar(list(map(str, places)), means, deviations, label=method, **style)
        axes.set(title=table.title.rpartition(", ")[2], xlabel=table.header[0], ylabel=measure)
        axes.tick_params(labelsize=8)
        axes.grid(alpha=0.25)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=2 * len(tables)
    )
    figure.savefig(path, dpi=100)
