"""Scores of predicted labels against gold labels, for the product and every peer alike."""

import collections
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np


def tail_labels(train_counts: Mapping[Any, int]) -> list[Any]:
    """Lists the quarter of the labels with the fewest training rows; names break ties."""
    ordered = sorted(train_counts, key=lambda label: (train_counts[label], str(label)))
    return ordered[: math.ceil(len(ordered) / 4)]


def classification_scores(
    gold: Sequence[Hashable], predicted: Sequence[Hashable], train_counts: Mapping[Any, int]
) -> dict[str, Any]:
    """Computes accuracy, and macro scores over the labels in `gold`, trained on or not."""
    support, chosen = collections.Counter(gold), collections.Counter(predicted)
    hits = collections.Counter(g for g, p in zip(gold, predicted, strict=True) if g == p)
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

    return {
        "accuracy": hits.total() / len(gold),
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


def abstention_scores(abstain: np.ndarray, correct: np.ndarray) -> dict[str, float | None]:
    """Computes the share of rows that are answered, and the accuracy on those."""
    answered = correct[~abstain]
    return {
        "coverage": len(answered) / len(correct),
        "answered_accuracy": float(answered.mean()) if len(answered) else None,
    }
