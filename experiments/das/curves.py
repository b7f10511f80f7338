"""Figures 9 and 10, and the two biases. Each is a table, and a plot of that table."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from das_jax.classifier.model import Model
from das_jax.support import parallel
from das_jax.text.tokens import Tokenizer
from das_jax.text.vocabulary import word_counts
from experiments.das import settings
from experiments.das.study import Study
from experiments.tables import Spread, Table

_LEAST_SHARE = 0.05  # A word occurs in a label if this share of the label's training texts has it.


def macro_f1(
    title: str,
    axis: str,
    values: Sequence[Any],
    methods: Sequence[str],
    named: Callable[[str, Any], str],
    study: Study,
) -> Table:
    rows = [
        [value, *(study.judge.spread(study.runs(named(m, value)), "macro_f1") for m in methods)]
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
            given = ([np.isin(r, list(labels)).sum() for r in study.runs(m)] for m in settings.MAIN)
            rows.append([name, *(Spread.of(100 * np.array(counts) / due) for counts in given)])
    title = f"Label-caused bias: predictions for 100 rows, {study.name}"
    return Table(title, ["Quarter of the labels", *settings.MAIN], rows)


def word_bias(study: Study) -> Table:
    """The gold label's attention to a word, by the number of labels that the word occurs in."""
    corpus = study.corpus
    tokens = Tokenizer()(corpus.train.texts)
    held, labels = word_counts(tokens) > 0, np.array([str(e.label) for e in corpus.train])
    shares = (held[labels == label].mean(axis=0) for label in study.judge.counts)
    ranges = sum((share >= _LEAST_SHARE for share in shares), np.zeros(len(tokens.words), int))
    range_of = {w: n for w, n in zip(tokens.words, ranges, strict=True) if w[0].isalpha()}
    edges = [n for n in (1, 2, 4, 8, 16, 32, 64) if n <= ranges.max()]

    def by_range(model: Model) -> np.ndarray:
        """Attention in percent of an even share."""

        def totals(examples: list[Any]) -> np.ndarray:
            found = model.explain(examples, model.labels.numbers_of(examples))
            own = found.tokens
            bins = np.searchsorted(edges, [range_of.get(w, 0) for w in own.words], "right")[own.ids]
            relative = 100 * found.attention * own.lengths[own.owners]
            return np.array([np.bincount(bins, w, len(edges) + 1)[1:] for w in (relative, None)])

        sums, counts = np.sum([*parallel.in_chunks(totals, corpus.test, lambda e: len(e.text))], 0)
        return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)

    found = [np.array(list(map(by_range, study.models(method)))) for method in settings.MAIN]
    rows = [
        [f"{edge} to {2 * edge - 1}" if edge > 1 else "1", *(Spread.of(x[:, n]) for x in found)]
        for n, edge in enumerate(edges)
        if not np.isnan(found[0][0, n])
    ]
    title = f"Word-caused bias: attention, % of an even share, {study.name}"
    return Table(title, ["Labels that the word occurs in", *settings.MAIN], rows)


def plot(tables: Sequence[Table], measure: str, path: Path) -> None:
    """One panel a table, and one line for each column after the first."""
    figure = Figure(figsize=(4.4 * len(tables) + 0.6, 3.4), layout="constrained")
    for axes, table in zip(figure.subplots(1, len(tables), squeeze=False)[0], tables, strict=True):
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
