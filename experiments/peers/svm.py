"""TF-IDF n-grams and a class-balanced linear SVM, in scikit-learn."""

import json
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from experiments.peers import Job, Predict

SETTINGS = [{"cost": cost} for cost in (0.25, 0.5, 1, 2, 4)]


def make_vectorizers(chinese: bool) -> list[TfidfVectorizer]:
    kinds = [("char", (1, 2))] if chinese else [("word", (1, 2)), ("char_wb", (2, 5))]
    return [TfidfVectorizer(analyzer=a, ngram_range=n, sublinear_tf=True) for a, n in kinds]


def train(job: Job, cost: float | list[float]) -> None:
    """Of several costs, it keeps the best on the validation rows."""
    vectorizers = make_vectorizers(job.train.chinese)
    features = scipy.sparse.hstack([v.fit_transform(job.train.texts) for v in vectorizers], "csr")
    valid = scipy.sparse.hstack([v.transform(job.valid.texts) for v in vectorizers], "csr")
    for each in np.atleast_1d(cost):
        tried = LinearSVC(C=each, class_weight="balanced", random_state=job.seed)
        if job.improved(tried.fit(features, job.train.labels).predict(valid).tolist()):
            svm = tried
    idf = np.concatenate([v.idf_ for v in vectorizers])
    np.savez(job.folder / "weights", weights=svm.coef_.T.copy(), bias=svm.intercept_, idf=idf)
    terms = [v.get_feature_names_out().tolist() for v in vectorizers]
    (job.folder / "names.json").write_text(json.dumps([svm.classes_.tolist(), terms]))


def load(folder: Path) -> Predict:
    labels, terms = json.loads((folder / "names.json").read_text())
    weights, bias, idf = (np.load(folder / "weights.npz")[k] for k in ("weights", "bias", "idf"))
    vectorizers = make_vectorizers(chinese=len(terms) == 1)
    for vectorizer, own in zip(vectorizers, terms, strict=True):
        vectorizer.vocabulary_ = dict(zip(own, range(len(own)), strict=True))
        vectorizer.idf_, idf = idf[: len(own)], idf[len(own) :]

    def predict(texts: list[str]) -> list[str]:
        features = scipy.sparse.hstack([v.transform(texts) for v in vectorizers], "csr")
        scores = features @ weights + bias
        return [
            labels[i] for i in (scores.argmax(1) if len(labels) > 2 else 1 * (scores[:, 0] > 0))
        ]

    return predict
