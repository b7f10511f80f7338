"""Scores over seeds, and paired bootstrap intervals between two methods."""

import collections
import functools
from collections.abc import Sequence

import numpy as np
import scipy.sparse

from das_jax.classifier import metrics
from das_jax.data.examples import Example
from experiments.tables import Interval, Spread

NAMES = {
    "accuracy": "Accuracy",
    "macro_precision": "Macro-P",
    "macro_recall": "Macro-R",
    "macro_f1": "Macro-F1",
    "tail_f1": "Tail F1",
}
MAIN = ("accuracy", "macro_f1", "tail_f1")

Runs = Sequence[Sequence[str]]  # One list of predictions a seed.


class Judge:
    """Scores predictions of the `test` rows, in percent. `train` decides which labels are rare."""

    def __init__(self, test: Sequence[Example], train: Sequence[Example], draws: int = 1000):
        self.gold = np.array([str(example.label) for example in test], object)
        self.counts = collections.Counter(str(example.label) for example in train)
        self._draws, self._resampled = draws, functools.cache(self._on_drawn_rows)

    def scores(self, runs: Runs, name: str) -> np.ndarray:
        return np.array([self._score(self.gold, run)[name] for run in runs])

    def spread(self, runs: Runs, name: str) -> Spread:
        return Spread.of(self.scores(runs, name))

    def gaps(self, ours: Runs, theirs: Runs, name: str) -> np.ndarray:
        """The difference of the seeds' means, and then the same in each bootstrap draw.

        A draw takes the same rows for both methods, and draws each method's seeds anew too.
        """
        rng, means = np.random.default_rng(1), []
        for runs in ours, theirs:
            drawn = np.array([self._resampled(tuple(run))[name] for run in runs])
            chosen = np.take_along_axis(drawn, rng.integers(len(runs), size=drawn.shape), axis=0)
            means.append(np.append(self.scores(runs, name).mean(), chosen.mean(axis=0)))
        return means[0] - means[1]

    def difference(self, ours: Runs, theirs: Runs, name: str = "macro_f1") -> Interval:
        return interval(self.gaps(ours, theirs, name))

    def _score(self, gold: np.ndarray, predicted: Sequence[str]) -> dict[str, float]:
        found = metrics.classification_scores(gold.tolist(), predicted, self.counts)
        return {name: np.nan if found[name] is None else 100 * found[name] for name in NAMES}

    @functools.cached_property
    def _times_drawn(self) -> np.ndarray:
        """[rows, draws]"""
        rng, size = np.random.default_rng(0), len(self.gold)
        draws = (rng.integers(size, size=size) for _ in range(self._draws))
        return np.stack([np.bincount(rows, minlength=size) for rows in draws], 1, dtype=np.float32)

    def _on_drawn_rows(self, run: tuple[str, ...]) -> dict[str, np.ndarray]:
        """The scores of `MAIN` in every draw, from each label's counts."""
        labels, numbers = np.unique([*self.gold, *run], return_inverse=True)
        (gold, predicted), rows = numbers.reshape(2, -1), np.arange(len(run))

        def counts(label: np.ndarray, counted: np.ndarray) -> np.ndarray:
            entries = counted.astype(np.float32), (label, rows)
            return scipy.sparse.csr_array(entries, (len(labels), len(run))) @ self._times_drawn

        hits = counts(gold, gold == predicted).astype(float)
        support, chosen = (counts(label, rows >= 0) for label in (gold, predicted))
        f1 = 200 * hits / np.maximum(support + chosen, 1)
        tail = np.isin(labels, metrics.tail_labels(self.counts))[:, None] & (support > 0)
        with np.errstate(invalid="ignore"):  # A draw may have no row of a rare label.
            return {
                "accuracy": 100 * hits.sum(0) / len(run),
                "macro_f1": f1.sum(0) / (support > 0).sum(0),
                "tail_f1": (f1 * tail).sum(0) / tail.sum(0),
            }


def interval(gaps: np.ndarray) -> Interval:
    """The measured gap, with the range that holds 95% of the draws."""
    return Interval(float(gaps[0]), *np.nanpercentile(gaps[1:], [2.5, 97.5]).tolist())
