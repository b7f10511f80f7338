"""Fits the n-gram term: a class-balanced linear SVM or, on a large corpus, the mean of several."""

import math
import threading
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse
from ml_collections import ConfigDict
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from das_jax.inference.ngram_term import NgramTerm
from das_jax.store import Entry, Store
from das_jax.text.ngrams import PART_TOKENS, NgramIndex, build_index
from das_jax.text.tokens import Tokens

_LIBLINEAR = threading.Lock()  # It has one random generator for the whole process.
_MOST_COLUMNS = 1 << 19
_ROW_VISITS = 100_000  # More passes take several times as long, and change next to no answer.
_LEAST_PASSES, _LEAST_PASSES_A_SHARD = 8, 4
_SHARD_VALUES = 12_000_000  # liblinear holds a shard's features, at some 32 bytes a value.
_LEAST_ROWS_A_LABEL = 50  # In every shard, if it has as many.
_DOUBTED = 2000  # Rows of a shard.
_ROWS_AT_ONCE = 8192


class Linear(NamedTuple):
    term: NgramTerm
    shards: int
    doubted: np.ndarray  # The rows whose label the other rows speak against the most.
    left_out_logits: np.ndarray  # Theirs, each with its own pull on the weights taken out.


def fit_ngram_term(
    tokens: Tokens, distinct: np.ndarray, gold: np.ndarray, config: ConfigDict, store: Store
) -> Linear:
    """`store` is under a key for the tokens and their labels."""
    key = config.ngrams.to_dict(), config.text.min_documents, config.seed
    found = store.under(*key).entry("ngrams", lambda: _fit(tokens, distinct, gold, config))
    term = NgramTerm(NgramIndex(found["buckets"], found["idf"]), found["weights"], found["bias"])
    return Linear(term, found["shards"], *_first_of_each(found["doubted"], found["left_out"]))


def _fit(
    tokens: Tokens, distinct: np.ndarray, gold: np.ndarray, config: ConfigDict
) -> Iterator[Entry]:
    labels = int(gold.max()) + 1
    columns = min(config.ngrams.max_weights // labels, _MOST_COLUMNS)
    index = build_index(tokens, config.text.min_documents, columns, distinct)
    some = np.arange(0, len(gold), 1 + len(tokens.ids) // PART_TOKENS)
    values = index.features(tokens.renumbered(some)).values.nnz * len(gold) / len(some)
    shards = max(math.ceil(values / _SHARD_VALUES), 1)
    passes = max(_ROW_VISITS // len(gold), _LEAST_PASSES if shards == 1 else _LEAST_PASSES_A_SHARD)
    weights, bias = np.zeros((len(index.buckets), labels), np.float32), np.zeros(labels, np.float32)
    for rows in deal(gold, shards, config.seed):
        own = _features(index, tokens.renumbered(rows))
        found = _svm(own, gold[rows], config.ngrams.cost, passes, config.seed)
        doubted, left_out = _most_doubted(own, gold[rows], *found, config.ngrams.cost)
        yield {"doubted": rows[doubted], "left_out": left_out}
        weights += found[0] / shards
        bias += found[1] / shards
        del own, found  # Before the next shard's are made.

    # Rounded as the model folder stores them, so that saving changes no answer.
    weights -= weights.mean(axis=1, keepdims=True)
    yield {"weights": weights.astype(np.float16).astype(np.float32), "bias": bias - bias.mean()}
    yield {"buckets": index.buckets, "idf": index.idf, "shards": shards}


def deal(gold: np.ndarray, shards: int, seed: int) -> Iterator[np.ndarray]:
    """Each shard's rows: an even share of every label's. A rare label's serve in several shards."""
    rng = np.random.default_rng(seed)
    by_label = [rng.permutation(np.flatnonzero(gold == label)) for label in range(gold.max() + 1)]
    for shard in range(shards):
        dealt = []
        for rows in by_label:
            size = min(max(math.ceil(len(rows) / shards), _LEAST_ROWS_A_LABEL), len(rows))
            dealt.append(rows[(shard * size + np.arange(size)) % len(rows)])
        yield np.sort(np.concatenate(dealt))


def _features(index: NgramIndex, tokens: Tokens) -> scipy.sparse.csr_array:
    def of_part(_: slice, part: Tokens) -> scipy.sparse.csr_array:
        return index.features(part.renumbered(np.arange(len(part)))).values

    return scipy.sparse.vstack(list(tokens.in_parts(of_part, PART_TOKENS)), "csr")


def _svm(
    values: scipy.sparse.csr_array, gold: np.ndarray, cost: float, passes: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    svm = LinearSVC(C=cost, class_weight="balanced", dual=True, max_iter=passes, random_state=seed)
    with _LIBLINEAR, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        svm.fit(values, gold)
    weights, bias = svm.coef_.T.astype(np.float32, order="C"), svm.intercept_.astype(np.float32)
    if len(svm.classes_) == 2:
        return np.hstack([-weights, weights]), np.hstack([-bias, bias])
    return weights, bias


def _most_doubted(
    values: scipy.sparse.csr_array,
    gold: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    cost: float,
) -> tuple[np.ndarray, np.ndarray]:
    pulls = 2 * cost * len(gold) / (len(bias) * np.bincount(gold))

    def left_out(rows: np.ndarray) -> np.ndarray:
        """The SVM's weights are a sum over texts of pull * slack * features, so each text's share
        of its own logits is known. Its features have length 1."""
        logits, own = values[rows] @ weights + bias, (np.arange(len(rows)), gold[rows])
        pull = pulls[gold[rows]]
        # liblinear weights a text only in its own label's problem; two labels have just one.
        found = logits + (pull[:, None] if len(bias) == 2 else 2 * cost) * np.maximum(1 + logits, 0)
        found[own] = logits[own] - pull * np.maximum(1 - logits[own], 0)
        return found

    doubts = np.zeros(len(gold))
    for rows in np.array_split(np.arange(len(gold)), 1 + len(gold) // _ROWS_AT_ONCE):
        logits = left_out(rows)
        doubts[rows] = logits.max(axis=1) - logits[np.arange(len(rows)), gold[rows]]
    doubted = np.argsort(-doubts, kind="stable")[:_DOUBTED]
    return doubted, left_out(doubted).astype(np.float32)


def _first_of_each(rows: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, first = np.unique(rows, return_index=True)
    return distinct, logits[first]
