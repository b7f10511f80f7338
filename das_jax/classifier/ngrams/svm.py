"""Fits the n-gram term: a class-balanced linear SVM."""

import threading
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse
from ml_collections import ConfigDict
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from das_jax.classifier.ngrams import descent
from das_jax.classifier.ngrams.term import NgramTerm
from das_jax.support.store import Entry, Store
from das_jax.text.ngrams import PART_TOKENS, NgramIndex, build_index
from das_jax.text.tokens import Tokens

_LIBLINEAR = threading.Lock()  # It has one random generator for the whole process.
_MOST_COLUMNS = 1 << 19
_ROW_VISITS = 100_000  # More passes take several times as long, and change next to no answer.
_HELD_TOKENS = 3_000_000  # liblinear holds all features, at up to 400 bytes a token.
_DOUBTED = 2000

_Rows = tuple[np.ndarray, np.ndarray]  # Their numbers, and their left-out logits.


class Linear(NamedTuple):
    term: NgramTerm
    doubted: np.ndarray  # The rows whose label the other rows speak against the most.
    left_out_logits: np.ndarray  # Theirs, each with its own pull on the weights taken out.


class Problem:
    def __init__(
        self, tokens: Tokens, distinct: np.ndarray, gold: np.ndarray, config: ConfigDict
    ) -> None:
        self._tokens, self._gold, self._seed = tokens, gold, config.seed
        self._cost, self._labels = config.ngrams.cost, int(gold.max()) + 1
        columns = min(config.ngrams.max_weights // self._labels, _MOST_COLUMNS)
        self.index = build_index(tokens, config.text.min_documents, columns, distinct)
        # liblinear weights a text only in its own label's problem; two labels have just one.
        weighted = np.eye(self._labels, dtype=bool) | (self._labels == 2)
        balance = len(gold) / (self._labels * np.bincount(gold))
        self._costs = self._cost * np.where(weighted, balance[:, None], 1)

    def solve_held(self) -> tuple[np.ndarray, np.ndarray, _Rows]:
        gold, rows = self._gold, np.arange(len(self._gold))
        parts = self._tokens.in_parts(lambda texts, _: self._features(rows[texts]), PART_TOKENS)
        values = scipy.sparse.vstack(list(parts), "csr")
        svm = LinearSVC(
            C=self._cost,
            class_weight="balanced",
            dual=True,
            max_iter=max(_ROW_VISITS // len(gold), 8),
            random_state=self._seed,
        )
        with _LIBLINEAR, warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            svm.fit(values, gold)
        weights, bias = svm.coef_.T.astype(np.float32, order="C"), svm.intercept_.astype(np.float32)
        if self._labels == 2:
            weights, bias = np.hstack([-weights, weights]), np.hstack([-bias, bias])
        doubted = self._no_rows
        for part in np.array_split(rows, 1 + len(rows) // _DOUBTED):
            logits, signs = values[part] @ weights + bias, 2 * np.eye(self._labels)[gold[part]] - 1
            # At the optimum a row's dual is 2 * cost * slack, and its features have length 1.
            logits -= signs * 2 * self._costs[gold[part]] * np.maximum(1 - signs * logits, 0)
            doubted = self._most_doubted(doubted, (part, logits))
        return weights, bias, doubted

    def solve_streamed(self) -> tuple[np.ndarray, np.ndarray, _Rows]:
        some = np.arange(0, len(self._gold), 1 + len(self._tokens.ids) // PART_TOKENS)
        shape = len(self.index.buckets), self._features(some).nnz * len(self._gold) / len(some)
        weights, bias = (
            np.zeros((shape[0], self._labels), np.float32),
            np.zeros(self._labels, np.float32),
        )
        doubted, parts = self._no_rows, 0
        for visited in descent.descend(self._features, self._gold, self._costs, shape, self._seed):
            doubted, parts = self._most_doubted(doubted, visited[:2]), parts + 1
            weights += visited.weights
            bias += visited.bias
        return weights / parts, bias / parts, doubted

    @property
    def _no_rows(self) -> _Rows:
        return np.zeros(0, np.int64), np.zeros((0, self._labels), np.float32)

    def _features(self, rows: np.ndarray) -> scipy.sparse.csr_array:
        return self.index.features(self._tokens.renumbered(rows)).values

    def _most_doubted(self, some: _Rows, more: _Rows) -> _Rows:
        rows, logits = map(np.concatenate, zip(some, more, strict=True))
        leads = logits[np.arange(len(rows)), self._gold[rows]] - logits.max(axis=1)
        worst = np.argsort(leads, kind="stable")[:_DOUBTED]
        return rows[worst], logits[worst]


def is_large(tokens: Tokens) -> bool:
    """Whether the features are streamed. That takes all cores, and liblinear just one."""
    return len(tokens.ids) > _HELD_TOKENS


def fit_ngram_term(
    tokens: Tokens, distinct: np.ndarray, gold: np.ndarray, config: ConfigDict, store: Store
) -> Linear:
    """`store` is under a key for the tokens and their labels."""

    def make() -> Iterator[Entry]:
        problem = Problem(tokens, distinct, gold, config)
        solve = problem.solve_streamed if is_large(tokens) else problem.solve_held
        weights, bias, (doubted, left_out) = solve()
        # Rounded as the model folder stores them, so that saving changes no answer.
        weights -= weights.mean(axis=1, keepdims=True)
        yield {"weights": weights.astype(np.float16).astype(np.float32), "bias": bias - bias.mean()}
        yield {"buckets": problem.index.buckets, "idf": problem.index.idf}
        yield {"doubted": doubted, "left_out": left_out}

    key = config.ngrams.to_dict(), config.text.min_documents, config.seed
    # Copies, since each mapped array holds a file open and a search may keep hundreds of models.
    found = {name: x.copy() for name, x in store.under(*key).entry("ngrams", make).items()}
    term = NgramTerm(NgramIndex(found["buckets"], found["idf"]), found["weights"], found["bias"])
    return Linear(term, found["doubted"], found["left_out"])
