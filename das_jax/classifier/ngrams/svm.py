"""Fits the n-gram term: a class-balanced linear SVM."""

import threading
from collections.abc import Iterator

import numpy as np
import scipy.sparse
from ml_collections import ConfigDict
from sklearn.svm import LinearSVC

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
        counts = np.bincount(gold, minlength=labels)
        self._balance = len(gold) / (np.count_nonzero(counts) * np.maximum(counts, 1))
        # liblinear weights a text only in its own label's problem; two labels have just one.
        weighted = np.eye(labels, dtype=bool) | (labels == 2)
        self._costs = self._cost * np.where(weighted, self._balance[:, None], 1)

    def solve_held(self) -> tuple[np.ndarray, np.ndarray, _Rows]:
        """Solves with liblinear: the weights, the bias, and the most doubtful rows."""
        gold, rows = self._gold, np.arange(len(self._gold))
        parts = self._tokens.in_parts(lambda texts, _: self._features(rows[texts]), PART_TOKENS)
        values = scipy.sparse.vstack(list(parts), "csr")
        weights = np.zeros((values.shape[1], self._labels), np.float32)
        bias = np.full(self._labels, -1, np.float32)  # A fold may have no row of a label.
        if len(present := np.unique(gold)) > 1:
            balance = dict(zip(present.tolist(), self._balance[present], strict=True))
            svm = LinearSVC(C=self._cost, class_weight=balance, dual=True, tol=_TOLERANCE)
            with _LIBLINEAR:
                svm.set_params(random_state=self._seed).fit(values, gold, self._weights)
            signs = np.array([-1, 1]) if len(present) == 2 else 1
            weights[:, present], bias[present] = signs * svm.coef_.T, signs * svm.intercept_
        doubted = self._no_rows
        for part in np.array_split(rows, 1 + len(rows) // _DOUBTED):
            logits, signs = values[part] @ weights + bias, 2 * np.eye(self._labels)[gold[part]] - 1
            # At the optimum a row's dual is 2 * cost * slack, and its features have length 1.
            costs = self._costs[gold[part]] * self._weights[part, None]
            logits -= signs * 2 * costs * np.maximum(1 - signs * logits, 0)
            doubted = self._most_doubted(doubted, (part, logits))
        return weights, bias, doubted

    def solve_streamed(self) -> tuple[np.ndarray, np.ndarray, _Rows]:
        """Solves in bounded memory, and gives the same as `solve_held`."""
        some = np.arange(0, len(self._gold), 1 + len(self._tokens.ids) // PART_TOKENS)
        shape = len(self.index.buckets), self._features(some).nnz * len(self._gold) / len(some)
        weights = np.zeros((shape[0], self._labels), np.float32)
        bias = np.zeros_like(weights[0])
        doubted, parts = self._no_rows, 0
        given = self._features, self._gold, self._weights, self._costs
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
        order = np.lexsort((np.random.default_rng(0).random(len(self._gold)), self._gold))
        edges = np.searchsorted(self._gold[order], np.arange(1, self._labels))
        found = []
        for rows in np.split(order, edges):
            mean = np.sqrt(self._features(rows[:_PROFILE_ROWS]).sum(axis=0))
            mean[np.argsort(-mean, kind="stable")[_PROFILE_NGRAMS:]] = 0
            found.append(scipy.sparse.csr_array(mean[None] / (np.linalg.norm(mean) + 1e-9)))
        return scipy.sparse.vstack(found, "csr")

    def _features(self, rows: np.ndarray) -> scipy.sparse.csr_array:
        return self.index.features(self._tokens.renumbered(rows)).values

    def _most_doubted(self, some: _Rows, more: _Rows) -> _Rows:
        rows, logits = map(np.concatenate, zip(some, more, strict=True))
        leads = logits[np.arange(len(rows)), self._gold[rows]] - logits.max(axis=1)
        worst = np.argsort(leads, kind="stable")[:_DOUBTED]
        return rows[worst], logits[worst]


def solve(data: Prepared) -> Iterator[Entry]:
    """Fits the SVM, and gives its arrays as the parts of a store's entry."""
    problem = Problem(data.train.tokens, data.examples, data.gold, len(data.labels), data.config)
    weights, bias, doubted = problem.solve_streamed() if data.is_large else problem.solve_held()
    weights -= weights.mean(axis=1, keepdims=True)
    # Rounded as the model folder stores them, so that saving changes no answer.
    yield {"weights": weights.astype(np.float16), "bias": bias - bias.mean()}
    yield {"buckets": problem.index.buckets, "idf": problem.index.idf}
    yield {"doubted": doubted[0], "left_out": doubted[1]}
    profiles = problem.profiles()
    yield {"profile_values": profiles.data.astype(np.float16), "profile_columns": profiles.indices}
    yield {"profile_bounds": profiles.indptr}
