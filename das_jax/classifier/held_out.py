"""Rows that a model never saw, and what they decide: the terms' scales, and when to abstain."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from das_jax.classifier import abstention, calibration, evaluation, gate
from das_jax.classifier.abstention import Abstention
from das_jax.classifier.evaluation import Judged
from das_jax.classifier.gate import Gate
from das_jax.classifier.model import Model
from das_jax.classifier.output import Rule
from das_jax.data.examples import Examples
from das_jax.text.preprocessing import Tokenized

# With more rows, and more rows times labels, a sample calibrates.
_CALIBRATION_ROWS, _CALIBRATION_LOGITS = 10_000, 4_000_000
_RULE_FOLDS = 5

Logits = dict[str, np.ndarray]  # By term.


class HeldOut(NamedTuple):
    """Rows, and a model that saw neither them, nor their near copies, nor their groups."""

    model: Model
    examples: Examples
    texts: Tokenized

    def take(self, rows: np.ndarray) -> "HeldOut":
        """Selects the rows that a mask marks."""
        return (
            self
            if rows.all()
            else HeldOut(self.model, self.examples[rows], self.texts.take(np.flatnonzero(rows)))
        )

    def with_model(self, **changes: Any) -> "HeldOut":
        """Changes fields of the model."""
        return self._replace(model=dataclasses.replace(self.model, **changes))

    def judge(self) -> Judged:
        """Answers the rows."""
        return evaluation.judge(*self)


class Calibrated(NamedTuple):
    """What held-out rows decided, and the logits and labels that they decided it from."""

    scales: dict[str, float]
    rule: Rule
    gate: Gate | None
    abstention: Abstention
    logits: Logits  # Without the gate.
    gold: np.ndarray
    parts: list[HeldOut]  # All the rows, with the calibrated models that may score them.

    def applied(self, model: Model) -> Model:
        """Gives the model with these scales, this rule, this gate and these limits."""
        return dataclasses.replace(
            model, scales=self.scales, rule=self.rule, gate=self.gate, abstention=self.abstention
        )


class SecondOpinion(NamedTuple):
    """Leave-one-out answers to the training rows whose label is the most doubtful."""

    rows: np.ndarray
    best: np.ndarray
    margins: np.ndarray  # How much more probable `best` is than the row's own label.


def calibrate(
    parts: Sequence[HeldOut], prior: list[float], target: float, seed: int, gated: bool
) -> Calibrated:
    """Fits the scales from a `prior`, the rule and the gate, then sets the limits of abstention.

    The rule for several labels fits values for every label. Those would flatter the rows that
    chose them, so each part's promise and scores come from a rule that the other parts fitted.
    """
    model, sampled = parts[0].model, _sampled(parts, seed)
    if model.several and sum(bool(part.examples) for part in parts) == 1:
        parts, sampled = (
            _in_folds(max(x, key=lambda p: len(p.examples))) for x in (parts, sampled)
        )
    by_part = list(map(_logits, sampled))
    logits = {name: np.concatenate([each[name] for each in by_part]) for name in model.terms}
    gold = np.concatenate([model.labels.numbers_of(part.examples) for part in sampled])
    owners = np.repeat(np.arange(len(sampled)), [len(part.examples) for part in sampled])

    def fitted_without(part: int | None) -> dict[str, Any]:
        rows = owners != part
        own = {name: values[rows] for name, values in logits.items()}
        scales, rule = calibration.fit(model.rule, own, gold[rows], prior, model.labels.counts)
        return {"scales": scales, "rule": rule}

    final, found = fitted_without(None), None
    if gated:
        found = final["gate"] = gate.fit(logits, model.terms, final["scales"], target)
    if found:
        by_part = [found.applied(x, p.model.terms) for x, p in zip(by_part, sampled, strict=True)]
    fits = [fitted_without(n) if model.several else final for n in range(len(parts))]
    sampled = [part.with_model(**fit) for part, fit in zip(sampled, fits, strict=True)]
    limits = _limits(sampled, by_part, target)
    parts = [
        part.with_model(**fit, abstention=limits) for part, fit in zip(parts, fits, strict=True)
    ]
    scorable = [part for part in parts if part.examples]
    return Calibrated(final["scales"], final["rule"], found, limits, logits, gold, scorable)


def promised(parts: Sequence[HeldOut], target: float, seed: int) -> Abstention:
    """Sets the limits of abstention for models whose scales and rule stay as they are."""
    sampled = _sampled(parts, seed)
    return _limits(sampled, list(map(_logits, sampled)), target)


def second_opinion(model: Model, calibrated: Calibrated, train: Examples) -> SecondOpinion | None:
    """Asks the first term that has left-out logits, calibrated alone on the held-out rows."""
    for name, term in model.terms.items():
        if term.left_out:
            are_texts = term.left_out[0] < len(train)  # The other rows are label names.
            rows, left_out = (x[are_texts] for x in term.left_out)
            given = {name: calibrated.logits[name]}, calibrated.gold, [term.prior_scale(len(train))]
            scales, rule = calibration.fit(model.rule, *given, model.labels.counts)
            answers = rule.answer(scales[name] * left_out)
            own = rule.probability_of(model.labels.numbers_of(train[rows]), answers)
            return SecondOpinion(rows, answers.best, answers.confidence - own)
    return None


def _sampled(parts: Sequence[HeldOut], seed: int) -> list[HeldOut]:
    rng = np.random.default_rng(seed)
    most = max(_CALIBRATION_ROWS, _CALIBRATION_LOGITS // len(parts[0].model.labels))
    return [part.take(rng.permutation(len(part.examples)) < most) for part in parts]


def _in_folds(part: HeldOut) -> list[HeldOut]:
    """A row's fold depends on its group alone, so a sample of the rows gets the same folds."""
    mixed = part.examples.groups.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    folds = (mixed >> np.uint64(32)) % _RULE_FOLDS
    return [part.take(folds == fold) for fold in range(_RULE_FOLDS)]


def _limits(parts: Sequence[HeldOut], by_part: list[Logits], target: float) -> Abstention:
    """Sets the lines of familiarity, and then the threshold."""
    model = parts[0].model
    gold = np.concatenate([model.labels.numbers_of(part.examples) for part in parts])
    lengths = np.concatenate([part.texts.tokens.lengths for part in parts])
    short = max(np.quantile(lengths, abstention.SHORT_SHARE), 1) if len(lengths) else 1
    limits = Abstention(0, target, short=float(short))
    answered = [_answered(part, own, limits) for part, own in zip(parts, by_part, strict=True)]
    best, confidence, reason, signs = map(np.concatenate, zip(*answered, strict=True))
    lines = abstention.familiar_lines(
        signs[reason == 0], len(model.labels), model.rule.at_least_one
    )
    limits = dataclasses.replace(limits, lines=lines)
    if limits.lines:
        reason = np.maximum(reason, limits.reasons(confidence, signs))
    familiar, groups = reason == 0, np.concatenate([part.examples.groups for part in parts])
    right = model.rule.correct(best, gold)
    threshold, note = abstention.choose_threshold(
        confidence[familiar], right[familiar], groups[familiar], target
    )
    if model.several:
        note += " An answer is a whole set of labels, and right only if it is exactly right."
    limits = dataclasses.replace(limits, threshold=threshold, note=note)
    counts = np.bincount(
        np.maximum(reason, limits.reasons(confidence, None)), minlength=len(abstention.REASONS)
    )
    return dataclasses.replace(limits, counts=(*counts.tolist(),))


def _logits(part: HeldOut) -> Logits:
    model = part.model
    found = list(part.texts.in_parts(lambda _, texts: model.logits(texts), len(model.labels)))
    return {name: np.concatenate([each[name] for each in found]) for name in model.terms}


def _answered(part: HeldOut, logits: Logits, limits: Abstention) -> list[np.ndarray]:
    """Each row's best label, its probability, a reason that no threshold changes, and its signs."""
    model = dataclasses.replace(part.model, abstention=limits)

    def work(rows: slice, texts: Tokenized) -> tuple[np.ndarray, ...]:
        found = model.answer({name: values[rows] for name, values in logits.items()}, texts)
        return found.best, found.confidence, found.reason, model.signs(found, texts)

    return list(
        map(np.concatenate, zip(*part.texts.in_parts(work, len(model.labels)), strict=True))
    )
