"""Fits the n-gram term: a class-balanced linear SVM."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from ml_collections import ConfigDict
from sklearn.svm import LinearSVC

from das_jax.classifier import label_sets
from das_jax.classifier.ngrams import descent
from das_jax.classifier.prepare import Prepared
from das_jax.data.examples import Examples
from das_jax.support.store import Entry
from das_jax.text.ngrams import PART_TOKENS, build_index
from das_jax.text.tokens import Tokens

_LIBLINEAR = threading.Lock()  # It has one random generator for the whole process.
_MOST_COLUMNS = 1 << 19
_TOLERANCE = 0.3  # A tighter one takes several times as long, and changes next to no answer.
_DOUBTED = 2000
_PROFILE_ROWS, _PROFILE_NGRAMS = 300, 1000
# Of the values of all texts, a label's own SVM reads those of its most relevant n-grams: this many,
# or this share if that is more. The rest would triple its time, and change few answers.
_READ_VALUES, _READ_SHARE = 1_500_000, 1 / 3

_Rows = tuple[np.ndarray, np.ndarray]  # Their numbers, and their left-out logits.


class Problem:
    """The one-against-the-rest SVM of a corpus, with squared hinge loss.

    It has two solvers. liblinear is 2 to 30 times quicker up to 15,000 rows, as it compiles
    nothing, but it holds all features in memory.
    """

    def __init__(
        self, tokens: Tokens, examples: Examples, gold: np.ndarray, labels: int, config: ConfigDict
    ) -> None:
        self._tokens, self._gold, self._weights = tokens, gold, examples.weights
        self._cost, self._labels, self._seed = config.ngrams.cost, labels, config.seed
        columns = min(config.ngrams.max_weights // labels, _MOST_COLUMNS)
        self.index = build_index(tokens, config.text.min_documents, columns, examples.distinct())
        self._targets = label_sets.indicator(gold, labels)
        self._balance = self._balanced(self._targets.sum(axis=0))

    def _balanced(self, counts: np.ndarray) -> np.ndarray:
        """The weight of each label's own texts."""
        return len(self._gold) / (np.count_nonzero(counts) * np.maximum(counts, 1))

    def _signs_and_costs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[rows, labels]: the side that each row is on in each label's problem, and its cost."""
        own = self._targets[rows].toarray()
        # liblinear weights a text only in its own label's problem; two labels have just one.
        weights = np.where(own | (self._labels == 2), self._balance[self._gold[rows], None], 1)
        return 2.0 * own - 1, self._cost * weights

    def solve_held(self) -> tuple[np.ndarray, np.ndarray, _Rows]:
        """Solves with liblinear: the weights, the bias, and the most doubtful rows."""
        rows = np.arange(len(self._gold))
        parts = self._tokens.in_parts(lambda texts, _: self._features(rows[texts]), PART_TOKENS)
        values = scipy.sparse.vstack(list(parts), "csr")
        weights = np.zeros((values.shape[1], self._labels), np.float32)
        bias = np.full(self._labels, -1, np.float32)  # A fold may have no row of a label.
        squared_scales, doubted = self._fill(weights, bias, values), self._no_rows
        for part in np.array_split(rows, 1 + len(rows) // _DOUBTED):
            logits, (signs, costs) = values[part] @ weights + bias, self._signs_and_costs(part)
            # At the optimum a row's dual is 2 * cost * slack. Unscaled features have length 1.
            costs = costs * self._weights[part, None]
            if squared_scales is not None:
                costs *= values[part].power(2) @ squared_scales
            logits -= signs * 2 * costs * np.maximum(1 - signs * logits, 0)
            doubted = self._most_doubted(doubted, (part, logits))
        return weights, bias, doubted

    def _fill(self, weights: np.ndarray, bias: np.ndarray, values: Any) -> np.ndarray | None:
        """Writes the solution, and gives any squared scales [columns, labels] of the features."""
        if len(present := np.unique(self._gold)) > 1:
            balance = dict(zip(present.tolist(), self._balance[present], strict=True))
            svm = self._liblinear(values, self._gold, self._cost, balance)
            signs = np.array([-1, 1]) if len(present) == 2 else 1
            weights[:, present], bias[present] = signs * svm.coef_.T, signs * svm.intercept_
        return None

    def _liblinear(self, values: Any, gold: np.ndarray, cost: float, balance: Any) -> LinearSVC:
        svm = LinearSVC(C=cost, class_weight=balance, dual=True, tol=_TOLERANCE)
        with _LIBLINEAR:
            return svm.set_params(random_state=self._seed).fit(values, gold, self._weights)

    def solve_streamed(self) -> tuple[np.ndarray, np.ndarray, _Rows]:
        """Solves in bounded memory, and gives the same as `solve_held`."""
        some = np.arange(0, len(self._gold), 1 + len(self._tokens.ids) // PART_TOKENS)
        weights = np.zeros((len(self.index.buckets), self._labels), np.float32)
        shape = len(weights), self._labels, self._features(some).nnz * len(self._gold) / len(some)
        bias = np.zeros_like(weights[0])
        doubted, parts = self._no_rows, 0
        given = self._features, self._signs_and_costs, self._weights
        for visited in descent.descend(*given, shape, self._seed):
            doubted, parts = self._most_doubted(doubted, visited[:2]), parts + 1
            weights += visited.weights
            bias += visited.bias
        return weights / parts, bias / parts, doubted

    @property
    def _no_rows(self) -> _Rows:
        return np.zeros(0, np.int64), np.zeros((0, self._labels), np.float32)

    def profiles(self) -> scipy.sparse.csr_array:
        """[labels, columns]: the root of each label's mean features, cut to its largest values."""
        chance, found = np.random.default_rng(0).random(len(self._gold)), []
        for rows in self._rows_by_label():
            rows = rows[np.argsort(chance[rows], kind="stable")]
            mean = np.sqrt(self._features(rows[:_PROFILE_ROWS]).sum(axis=0))
            mean[np.argsort(-mean, kind="stable")[_PROFILE_NGRAMS:]] = 0
            found.append(scipy.sparse.csr_array(mean[None] / (np.linalg.norm(mean) + 1e-9)))
        return scipy.sparse.vstack(found, "csr")

    def _rows_by_label(self) -> list[np.ndarray]:
        by_label = self._targets.tocsc()
        return np.split(by_label.indices, by_label.indptr[1:-1])

    def _features(self, rows: np.ndarray) -> scipy.sparse.csr_array:
        return self.index.features(self._tokens.renumbered(rows)).values

    def _most_doubted(self, some: _Rows, more: _Rows) -> _Rows:
        rows, logits = map(np.concatenate, zip(some, more, strict=True))
        worst = np.argsort(self._leads(rows, logits), kind="stable")[:_DOUBTED]
        return rows[worst], logits[worst]

    def _leads(self, rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """How far the logits favour each row's own answer."""
        return logits[np.arange(len(rows)), self._gold[rows]] - logits.max(axis=1)


class SetProblem(Problem):
    """With several labels a text: one binary SVM a label, at half the cost.

    liblinear gets the n-grams scaled by their `relevance` to the label, which lets a rare label
    learn its few telling words. The streamed solver does without, as its corpus is large.
    """

    def _balanced(self, counts: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(len(self._gold) - counts, 1) / np.maximum(counts, 1))

    def _signs_and_costs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = self._targets[rows].toarray()
        return 2.0 * own - 1, self._cost / 2 * np.where(own, self._balance, 1)

    def _fill(self, weights: np.ndarray, bias: np.ndarray, values: Any) -> np.ndarray:
        by_column, texts = values.tocsc().astype(float), len(self._gold)
        holders, squared_scales = np.diff(by_column.indptr), np.zeros_like(weights)
        for label, rows in enumerate(self._rows_by_label()[:-1]):
            if len(rows) in (0, texts) or not values.nnz:
                bias[label] = 1 if 2 * len(rows) > texts else -1
                continue
            own = np.bincount(values[rows].indices, minlength=len(holders))
            squared = relevance(own, holders, len(rows), texts)
            order = np.argsort(-squared, kind="stable")
            within = np.cumsum(holders[order]) <= max(_READ_VALUES, _READ_SHARE * values.nnz)
            columns = np.sort(order[within])
            scaled, scales = by_column[:, columns], np.sqrt(squared[columns])
            scaled.data *= np.repeat(scales, holders[columns])
            gold, balance = np.isin(np.arange(texts), rows), {True: self._balance[label]}
            svm = self._liblinear(scaled.tocsr(), gold, self._cost / 2, balance)
            weights[columns, label], bias[label] = svm.coef_[0] * scales, svm.intercept_[0]
            squared_scales[columns, label] = squared[columns]
        return squared_scales

    def _rows_by_label(self) -> list[np.ndarray]:
        """The rows with no label come last."""
        return [*super()._rows_by_label(), np.flatnonzero(np.diff(self._targets.indptr) == 0)]

    def _leads(self, rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return np.where(self._targets[rows].toarray(), logits, -logits).min(axis=1)


def relevance(own: np.ndarray, holders: np.ndarray, rows: int, texts: int) -> np.ndarray:
    """Gives each n-gram's squared scale for a label, which is 1 on average over the corpus.

    `holders` of all `texts` hold each n-gram, and `own` of the label's `rows`. The scale is the
    mean of three parts: 1, the size of the n-gram's correlation with the label, and the square of
    its naive Bayes log-count ratio (Wang and Manning 2012).
    """
    correlation = np.abs(own - holders * rows / texts) / np.sqrt(
        holders * (1 - holders / texts) + 1
    )
    inside, outside = own + 0.25, holders - own + 0.25
    ratio = np.log(inside / inside.sum()) - np.log(outside / outside.sum())
    parts = np.ones(len(own)), correlation, ratio**2
    return np.mean([x / (np.average(x, weights=holders) + 1e-12) for x in parts], axis=0)


def solve(data: Prepared) -> Iterator[Entry]:
    """Fits the SVM, and gives its arrays as the parts of a store's entry."""
    kind = SetProblem if data.several else Problem
    problem = kind(data.train.tokens, data.examples, data.gold, len(data.labels), data.config)
    weights, bias, doubted = problem.solve_streamed() if data.is_large else problem.solve_held()
    if not data.several:
        weights -= weights.mean(axis=1, keepdims=True)
        bias -= bias.mean()
    # Rounded as the model folder stores them, so that saving changes no answer.
    yield {"weights": weights.astype(np.float16), "bias": bias}
    yield {"buckets": problem.index.buckets, "idf": problem.index.idf}
    yield {"doubted": doubted[0], "left_out": doubted[1]}
    profiles = problem.profiles()
    yield {"profile_values": profiles.data.astype(np.float16), "profile_columns": profiles.indices}
    yield {"profile_bounds": profiles.indptr}
