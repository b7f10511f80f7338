"""Scores of predicted labels against gold labels, for the product and every peer alike."""

import collections
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, cast

import numpy as np


def tail_labels(train_counts: Mapping[Any, int]) -> list[Any]:
    """Lists the quarter of the labels with the fewest training rows; names break ties."""
    ordered = sorted(train_counts, key=lambda label: (train_counts[label], str(label)))
    return ordered[: math.ceil(len(ordered) / 4)]


def classification_scores(
    gold: Sequence[Hashable], predicted: Sequence[Hashable], train_counts: Mapping[Any, int]
) -> dict[str, Any]:
    """Computes accuracy, and macro scores over the labels in `gold`, trained on or not.

    With a tuple of labels a text, accuracy is that of whole sets, and micro scores are added.
    """
    several = isinstance(gold[0], tuple)
    support, chosen, hits = (collections.Counter[Any]() for _ in range(3))
    right = 0
    for pair, rows in collections.Counter(zip(gold, predicted, strict=True)).items():
        own, given = (set(cast(tuple, x)) if several else {x} for x in pair)
        right += rows * (own == given)
        for counter, labels in (support, own), (chosen, given), (hits, own & given):
            counter.update(dict.fromkeys(labels, rows))
    per_label = {
        label: {
            "precision": hits[label] / max(chosen[label], 1),
            "recall": hits[label] / support[label],
            "f1": 2 * hits[label] / (support[label] + chosen[label]),
            "rows": support[label],
            "train_rows": train_counts.get(label, 0),
        }
        for label in sorted(support, key=str)
    }
    tail = [label for label in tail_labels(train_counts) if label in support]

    def mean(score: str, labels: Sequence[Hashable]) -> float | None:
        return math.fsum(per_label[x][score] for x in labels) / len(labels) if labels else None

    micro = {
        "micro_precision": hits.total() / max(chosen.total(), 1),
        "micro_recall": hits.total() / max(support.total(), 1),
        "micro_f1": 2 * hits.total() / max(support.total() + chosen.total(), 1),
    }
    return {
        "accuracy": right / len(gold),
        **(micro if several else {}),
        **{f"macro_{s}": mean(s, list(per_label)) for s in ("precision", "recall", "f1")},
        "tail_f1": mean("f1", tail),
        "rows": len(gold),
        "tail_rows": sum(support[label] for label in tail),
        "unseen_labels": [label for label in per_label if label not in train_counts],
        "per_label": {str(label): scores for label, scores in per_label.items()},
    }


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 15) -> float:
    """Computes the expected calibration error over bins of equal width."""
    index = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(index, confidence - correct)).sum() / len(confidence))


def label_bins(probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Bins each text's probabilities [texts, labels] by tenths, for `label_calibration_error`.

    Gives [texts, 2, 9]: each bin's labels, and their summed errors. The lowest tenth is left out,
    since its many plain cases would hide all the others.
    """
    rows, labels = np.nonzero(probabilities >= 0.1)
    own, found = probabilities[rows, labels], np.zeros((len(targets), 2, 9), np.float32)
    bins = np.minimum(own * 10, 9).astype(int) - 1
    np.add.at(found[:, 0], (rows, bins), 1)
    np.add.at(found[:, 1], (rows, bins), own - targets[rows, labels])
    return found


def label_calibration_error(bins: np.ndarray) -> float:
    """Computes the expected calibration error of single labels' probabilities from `label_bins`."""
    sizes, errors = bins.sum(axis=0, dtype=float)
    return float(np.abs(errors).sum() / max(sizes.sum(), 1))


def abstention_scores(abstain: np.ndarray, correct: np.ndarray) -> dict[str, float | None]:
    """Computes the share of rows that are answered, and the accuracy on those."""
    answered = correct[~abstain]
    return {
        "coverage": len(answered) / len(correct),
        "answered_accuracy": float(answered.mean()) if len(answered) else None,
    }
