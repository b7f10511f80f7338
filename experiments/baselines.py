"""The DAS paper's two classic baselines, on the tokens that the networks read."""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from das_jax.classifier import metrics
from das_jax.classifier.prepare import make_tokenizer
from das_jax.data.corpus import Corpus
from das_jax.text.vocabulary import word_counts


def _candidates(name: str, seed: int) -> list[Any]:
    if name == "bow":
        return [LogisticRegression(C=cost, max_iter=100) for cost in (0.1, 1, 10)]
    svms = (LinearSVC(C=cost, random_state=seed) for cost in (0.5, 2, 8))
    return [make_pipeline(TfidfTransformer(sublinear_tf=True), svm) for svm in svms]


def train(name: str, corpus: Corpus, config: ConfigDict, folder: Path) -> dict[str, Any]:
    """`bow` is logistic regression on word counts, `svm` a linear SVM on their TF-IDF."""
    start, everything = time.perf_counter(), corpus.train + corpus.valid + corpus.test
    tokens = make_tokenizer(config)([e.text for e in everything]).cut(config.text.max_tokens)
    counts, labels = word_counts(tokens), np.array([str(e.label) for e in everything])
    counts.indices, counts.indptr = counts.indices.astype(np.int32), counts.indptr.astype(np.int32)
    valid = slice(len(corpus.train), len(everything) - len(corpus.test))
    documents = (counts[: valid.start] > 0).sum(axis=0)
    counts = counts[:, documents >= config.text.min_documents]
    tried = []
    for model in _candidates(name, config.seed):
        with warnings.catch_warnings(action="ignore"):  # Validation judges convergence too.
            model.fit(counts[: valid.start], labels[: valid.start])
        predicted = model.predict(counts[valid])
        scores = metrics.classification_scores(labels[valid].tolist(), predicted, {})
        tried.append((scores["macro_f1"], model))
    score, best = max(tried, key=lambda pair: pair[0])
    return {
        "predictions": best.predict(counts[valid.stop :]).tolist(),
        "valid_macro_f1": score,
        "seconds": time.perf_counter() - start,
    }
