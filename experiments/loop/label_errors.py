"""Swaps labels, and measures how early `review` and cleanlab rank the swapped rows."""

import argparse
import functools
import itertools
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import scipy.sparse
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold
from sklearn.svm import LinearSVC

from das_jax.data.corpus import Corpus
from das_jax.data.examples import Examples
from das_jax.review.doubts import find_doubts
from das_jax.text.tokens import has_han
from experiments import sweep
from experiments.loop import learner
from experiments.peers.svm import make_vectorizers
from experiments.tables import Spread, Table

KINDS = "at random", "between similar labels"
_SWAPPED, _SIMILAR = 0.05, 3


def swapped(
    codes: np.ndarray, features: scipy.sparse.csr_array, kind: str, seed: int
) -> np.ndarray:
    """A label's similar ones are the three whose mean features have the largest cosine to its."""
    rng, labels = np.random.default_rng(seed), codes.max() + 1
    others = (codes + rng.integers(1, labels, len(codes))) % labels
    if kind != KINDS[0]:
        means = np.stack([np.ravel(features[codes == n].mean(axis=0)) for n in range(labels)])
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        nearest = np.argsort(2 * np.eye(labels) - means @ means.T, axis=1)
        others = nearest[codes, rng.integers(min(_SIMILAR, labels - 1), size=len(codes))]
    return np.where(rng.random(len(codes)) < _SWAPPED, others, codes)


def svm_probabilities(features: scipy.sparse.csr_array, given: np.ndarray) -> list[np.ndarray]:
    """Five-fold margins, made probabilities by a sigmoid a label, and by one softmax."""
    margins = np.full((len(given), given.max() + 1), -2.0)
    for rest, fold in KFold(5, shuffle=True, random_state=0).split(given):
        svm = LinearSVC(class_weight="balanced", dual=True, tol=0.1, random_state=0)
        svm.fit(features[rest], given[rest])
        margins[np.ix_(fold, svm.classes_)] = svm.decision_function(features[fold])
    sigmoids = np.zeros_like(margins)
    for label in np.unique(given):
        own = margins[:, [label]]
        sigmoids[:, label] = (
            LogisticRegression(C=100).fit(own, given == label).predict_proba(own)[:, 1]
        )
    rows = np.arange(len(given))
    scale = minimize_scalar(
        lambda x: -log_softmax(x * margins, 1)[rows, given].sum(), bounds=(1, 20)
    )
    return [sigmoids / sigmoids.sum(axis=1, keepdims=True), softmax(scale.x * margins, axis=1)]


def _precisions(examples: Examples, kind: str, seed: int, _: Path) -> list[float]:
    from cleanlab.rank import get_label_quality_scores

    texts = list(examples.texts)
    parts = [x.fit_transform(texts) for x in make_vectorizers(has_han(texts[0]))]
    features, names = scipy.sparse.hstack(parts, "csr"), list(examples.counts())
    true = examples.by_label(lambda label: names.index(label) if label in names else -1)
    given = swapped(true, features, kind, seed)
    noisy = examples.labelled([names[number] for number in given])
    # As for the rows that a model has trained on, which are most of its file.
    ours = find_doubts(learner.trained(noisy[:500]), noisy, np.zeros(len(noisy), bool), seed).wrong
    methods = "self_confidence", "normalized_margin", "confidence_weighted_entropy"
    theirs = (
        -get_label_quality_scores(given, probabilities, method=method)
        for probabilities, method in itertools.product(svm_probabilities(features, given), methods)
    )
    return [100 * average_precision_score(given != true, x) for x in (ours, *theirs)]


def study(corpora: Mapping[str, Corpus], flags: argparse.Namespace) -> Table:
    cells = list(itertools.product(corpora, KINDS))
    jobs = [
        sweep.Job(
            f"label errors: {name}, {kind}, seed {seed}",
            ["label errors", corpora[name].fingerprint, kind, seed],
            functools.partial(_precisions, corpora[name].train + corpora[name].valid, kind, seed),
        )
        for seed in range(flags.seeds)
        for name, kind in cells
    ]
    found = np.reshape([x.result for x in sweep.run(jobs, flags)], (flags.seeds, len(cells), -1))
    rows = [
        [*cell, *map(Spread.of, (own[0], own[1], own[1 + own[1:].mean(axis=1).argmax()]))]
        for cell, own in zip(cells, found.transpose(1, 2, 0), strict=True)
    ]
    header = ["Data", "Swapped", "`review`", "cleanlab's default", "Its best of six"]
    return Table("Average precision in finding swapped labels", header, rows)
