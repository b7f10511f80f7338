"""The peers for several labels a text. Each trains, and gives a function from texts to scores."""

import functools
import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

from experiments.peers import Rows, svm, words

Score = Callable[[list[str]], np.ndarray]  # [texts, labels]


class Peer(NamedTuple):
    train: Callable[..., Score]  # Of texts, their 0/1 matrix, a seed, and one setting.
    settings: list[dict[str, Any]]
    thresholds: list[float]  # The first is the peer's own.


@functools.lru_cache(1)
def _tf_idf(texts: tuple[str, ...]) -> tuple[Any, Callable[[tuple[str, ...]], Any]]:
    union = make_union(*svm.make_vectorizers(Rows(list(texts), []).chinese))
    return union.fit_transform(texts), functools.cache(union.transform)


def linear_svm(texts: list[str], gold: np.ndarray, seed: int, cost: float, weight: Any) -> Score:
    features, transform = _tf_idf(tuple(texts))
    one = LinearSVC(C=cost, class_weight=weight, dual=True, tol=0.1, random_state=seed)
    fitted = ((one.fit(features, own).coef_[0], one.intercept_[0]) for own in gold.T)
    weights, bias = map(np.array, zip(*fitted, strict=True))
    return lambda new: transform(tuple(new)) @ weights.T + bias


class _Targets(scipy.sparse.csc_matrix):
    """LibMultiLabel 0.10 counts each label's rows along axis 2, which older SciPy took for 0."""

    def sum(self, axis: int | None = None, **options: Any) -> Any:
        return super().sum(0 if axis == 2 else axis, **options)


def lib_multi_label(texts: list[str], gold: np.ndarray, seed: int, method: str, cost: int) -> Score:
    from libmultilabel import linear

    # Its own features are words between spaces, which Chinese lacks.
    own = svm.make_vectorizers(True)[0] if Rows(texts, []).chinese else TfidfVectorizer()
    np.random.seed(seed)
    given = _Targets(gold, dtype=float), own.fit_transform(texts)
    options = f"-s 1 -B 1 -c {cost} -m 1 -q"
    model = getattr(linear, f"train_{method}")(*given, options=options, verbose=False)
    return lambda new: np.asarray(linear.predict_values(model, own.transform(new)))


def fast_text(texts: list[str], gold: np.ndarray, seed: int, **setting: float) -> Score:
    import fasttext

    # It skips a line with no label, so those get one more, which is never predicted.
    names = (np.flatnonzero(own).tolist() or [len(own)] for own in gold)
    marks = (" ".join(f"__label__{n}" for n in own) for own in names)
    lines = [f"{own} {' '.join(words(text))}\n" for own, text in zip(marks, texts, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.txt")
        path.write_text("".join(random.Random(seed).sample(lines, len(lines))), "utf-8")
        # With fewer than 11 threads, fastText leaves part of its vectors uninitialised.
        fixed = {"loss": "ova", "dim": 64, "bucket": 500_000, "thread": 12, "verbose": 0}
        model = fasttext.train_supervised(str(path), seed=seed, **fixed, **setting)

    def score(new: list[str]) -> np.ndarray:
        found = np.zeros((len(new), gold.shape[1] + 1))
        answers = model.predict([" ".join(words(text)) for text in new], k=-1)
        for row, labels, probabilities in zip(found, *answers, strict=True):
            row[[int(label.removeprefix("__label__")) for label in labels]] = probabilities
        return found[:, :-1]

    return score


_MARGINS = [0, -0.1, -0.2, -0.3, -0.4, -0.5, 0.1]
PEERS = {
    "svm": Peer(
        linear_svm,
        [{"cost": cost, "weight": "balanced"} for cost in (0.25, 1, 4)]
        + [{"cost": cost, "weight": None} for cost in (1, 4)],
        _MARGINS,
    ),
    "libmultilabel": Peer(
        lib_multi_label,
        [{"method": "1vsrest", "cost": cost} for cost in (1, 4, 16)]
        + [{"method": "thresholding", "cost": cost} for cost in (1, 4)],
        _MARGINS,
    ),
    "fasttext": Peer(
        fast_text,
        [{"epoch": epochs, "lr": rate} for epochs, rate in ((25, 1), (50, 0.5), (100, 1))]
        + [{"epoch": 50, "lr": 1, "wordNgrams": 2}, {"epoch": 25, "lr": 1, "minn": 1, "maxn": 2}],
        [0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02],
    ),
}
