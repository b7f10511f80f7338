"""A model's answers to labelled texts, and their scores."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from das_jax.classifier import abstention, intervals, label_sets, metrics
from das_jax.classifier.labels import Labels
from das_jax.classifier.model import Model
from das_jax.classifier.results import Record
from das_jax.data.examples import Example, Examples
from das_jax.text.preprocessing import Tokenized


class Judged(NamedTuple):
    """What evaluation needs of each text's `Answers`, without a value for every label."""

    best: np.ndarray
    confidence: np.ndarray
    reason: np.ndarray
    cut: np.ndarray
    own: np.ndarray  # The probability of its own label or set; NaN if the model never saw that.
    mass: np.ndarray  # [texts, heads]: attention on impermissible tokens; no heads without those.
    muted_best: np.ndarray  # The answer with that attention set to zero.
    label_bins: np.ndarray  # `metrics.label_bins`; empty with one label a text.

    @classmethod
    def joined(cls, parts: Iterable["Judged"]) -> "Judged":
        """Puts parts end to end."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> "Judged":
        """Selects rows."""
        return Judged(*(values[rows] for values in self))


def judge(model: Model, examples: Sequence[Example], texts: Tokenized | None = None) -> Judged:
    """Answers labelled examples, whose tokens `texts` may be at hand already."""
    examples = Examples.of(examples)
    gold = model.labels.numbers_of(examples)

    def work(rows: slice, part: Tokenized) -> Judged:
        logits = model.logits(part)
        answers = model.answer(logits, part)
        own = model.rule.probability_of(gold[rows], answers)
        mass, bins, muted_best = np.zeros((len(part), 0)), np.zeros((len(part), 0)), answers.best
        if model.several:
            targets = label_sets.indicator(gold[rows], len(model.labels)).toarray()
            bins = metrics.label_bins(answers.probabilities, targets)
        if part.marked is not None and model.has_network:
            _, muted, mass, _ = model.network.inspect(part, answers.top)
            muted_best = model.answer(logits | {"network": muted}, part).best
        given = answers.best, answers.confidence, answers.reason, answers.cut
        return Judged(*given, own, mass, muted_best, bins)

    texts = model.preprocessor.corpus(examples)[1] if texts is None else texts
    return Judged.joined(texts.in_parts(work, len(model.labels)))


def evaluate(
    model: Model, given: Sequence[Example], judged: Judged | None = None, trained_on: float = 1.0
) -> Record:
    """Scores a model on labelled examples. A label that it never saw counts as an error.

    `trained_on` is the share of its training rows that the models behind `judged` had.
    """
    examples, judged, labels = Examples.of(given), judged or judge(model, given), model.labels
    numbers = labels.numbers_of(examples)
    gold = examples.renamed(labels.spelled)
    predicted = [labels[number] for number in judged.best.tolist()]
    scores = metrics.classification_scores(gold.labels, predicted, labels.counts_by_name)
    correct, per_label = model.rule.correct(judged.best, numbers), scores.pop("per_label")
    scores["calibration_error"] = metrics.calibration_error(judged.confidence, correct)
    if model.several:
        scores["label_calibration_error"] = metrics.label_calibration_error(judged.label_bins)
    scores |= metrics.abstention_scores(judged.reason > 0, correct)
    counts = np.bincount(judged.reason, minlength=len(abstention.REASONS))
    scores["abstained"] = dict(zip(abstention.REASONS[1:], counts[1:].tolist(), strict=True))
    scores["intervals"] = _intervals(model, gold, judged, scores, trained_on)
    refuted = model.abstention.refutation(*answered_accuracy(scores))
    scores["drift"] = refuted or model.abstention.drift(counts) or None
    scores["cut_texts"] = int(np.count_nonzero(judged.cut))
    if heads := judged.mass.shape[1]:
        scores["attention_mass"] = float(judged.mass.mean())
        scores["muted_accuracy"] = float(model.rule.correct(judged.muted_best, numbers).mean())
        if heads > 1:
            scores["attention_mass_max"] = float(judged.mass.max(axis=1).mean())
    return scores | {"per_label": per_label}


def answered_accuracy(scores: Record) -> tuple[float | None, float]:
    """Gives the accuracy of the answered rows, and the top of its interval."""
    return scores["answered_accuracy"], scores["intervals"].get("answered_accuracy", (0, 1))[1]


def _intervals(
    model: Model, examples: Examples, judged: Judged, scores: Record, trained_on: float
) -> dict[str, list[float]]:
    labels, groups, answered = model.labels, examples.groups, judged.reason == 0
    right = model.rule.correct(judged.best, labels.numbers_of(examples))
    every = Labels([*labels.names, *scores["unseen_labels"]], [])
    gold, chosen = (
        label_sets.indicator(x, len(every)) for x in (every.numbers_of(examples), judged.best)
    )
    tail = np.array(list(map(labels.number, metrics.tail_labels(labels.counts_by_name))))
    errors = intervals.deviations(groups, gold, chosen, judged.confidence, tail)
    found = {n: (scores[n] - 2 * x, scores[n] + 2 * x) for n, x in errors.items() if n in scores}
    found["accuracy"] = intervals.of_share(right, groups)
    if trained_on < 1:
        # Errors fall about as the root of a label's training groups, so the final model may be
        # better than its folds, most of all on labels that a fold left with next to none.
        holders, numbers = gold.nonzero()
        present, rows = np.unique(numbers, return_counts=True)
        group = np.unique(groups, return_inverse=True)[1]
        pairs = np.unique(np.stack([numbers, group[holders]]), axis=1)
        left = np.sqrt(np.minimum(trained_on, 1 - 1 / np.bincount(pairs[0])[present]))
        weights: Record = {name: rows for name in found if not name.startswith("macro")}
        weights["tail_f1"] = np.isin(present, tail)
        for name in found.keys() - {"calibration_error"}:
            low, high = found[name]
            found[name] = low, 1 - (1 - high) * np.average(left, weights=weights.get(name))
    found["coverage"] = intervals.of_share(answered, groups)
    if answered.any():
        found["answered_accuracy"] = intervals.of_share(right[answered], groups[answered])
    return {name: np.clip(found[name], 0, 1).tolist() for name in scores if name in found}


def with_interval(scores: Record, name: str) -> str:
    """Formats a score with its 95% interval, and with no decimal where that is wide."""
    if name not in scores["intervals"]:
        return "–" if scores[name] is None else f"{scores[name]:.1%}"
    low, high = scores["intervals"][name]
    digits = int(high - low < 0.1)
    return f"{scores[name]:.{digits}%} ({100 * low:.{digits}f} to {100 * high:.{digits}f})"


def summary(scores: Record) -> str:
    """Formats the main figures of `evaluate` as one line."""
    names = {"accuracy": "accuracy", "macro_f1": "macro-F1", "tail_f1": "tail F1"}
    if "micro_f1" in scores:
        names = {"micro_f1": "micro-F1"} | names | {"accuracy": "exactly right sets"}
    names["attention_mass"] = "attention on impermissible tokens"
    parts = [f"{names[x]} {with_interval(scores, x)}" for x in names if scores.get(x) is not None]
    answered = f"{with_interval(scores, 'coverage')} of {scores['rows']:,} rows answered"
    if scores["answered_accuracy"] is not None:
        answered += f", at accuracy {with_interval(scores, 'answered_accuracy')}"
    return f"{', '.join(parts)}; {answered}."
