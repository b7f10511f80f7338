"""Rows that a model never saw, and what they decide: the terms' scales, and when to abstain."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from das_jax.classifier import abstention, calibration, evaluation
from das_jax.classifier.abstention import Abstention
from das_jax.classifier.evaluation import Judged
from das_jax.classifier.model import Model
from das_jax.data.examples import Examples
from das_jax.text.preprocessing import Tokenized

# With more rows, and more rows times labels, a sample calibrates.
_CALIBRATION_ROWS, _CALIBRATION_LOGITS = 10_000, 4_000_000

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

    def judge(self) -> Judged:
        """Answers the rows."""
        return evaluation.judge(*self)


class Calibrated(NamedTuple):
    """What held-out rows decided, and the logits and labels that they decided it from."""

    scales: dict[str, float]
    abstention: Abstention
    logits: Logits
    gold: np.ndarray

    def applied(self, model: Model) -> Model:
        """Gives the model with these scales and limits."""
        return dataclasses.replace(model, scales=self.scales, abstention=self.abstention)


def calibrate(parts: Sequence[HeldOut], prior: list[float], target: float, seed: int) -> Calibrated:
    """Fits the scales from a `prior`, then sets the lines of familiarity, then the threshold."""
    model, rng = parts[0].model, np.random.default_rng(seed)
    most = max(_CALIBRATION_ROWS, _CALIBRATION_LOGITS // len(model.labels))
    parts = [part.take(rng.permutation(len(part.examples)) < most) for part in parts]
    by_part = list(map(_logits, parts))
    logits = {name: np.concatenate([each[name] for each in by_part]) for name in model.terms}
    gold = np.concatenate([model.labels.numbers_of(part.examples) for part in parts])
    scales = calibration.fit_scales(model.rule, logits, gold, prior)

    lengths = np.concatenate([part.texts.tokens.lengths for part in parts])
    short = max(np.quantile(lengths, abstention.SHORT_SHARE), 1) if len(lengths) else 1
    limits = Abstention(0, target, short=float(short))
    answered = [
        _answered(part, own, scales, limits) for part, own in zip(parts, by_part, strict=True)
    ]
    best, confidence, reason, signs = map(np.concatenate, zip(*answered, strict=True))
    lines = abstention.familiar_lines(signs[reason == 0], len(model.labels))
    limits = dataclasses.replace(limits, lines=lines)
    if limits.lines:
        reason = np.maximum(reason, limits.reasons(confidence, signs))
    familiar, groups = reason == 0, np.concatenate([part.examples.groups for part in parts])
    right = model.rule.correct(best, gold)
    threshold, note = abstention.choose_threshold(
        confidence[familiar], right[familiar], groups[familiar], target
    )
    limits = dataclasses.replace(limits, threshold=threshold, note=note)
    counts = np.bincount(
        np.maximum(reason, limits.reasons(confidence, None)), minlength=len(abstention.REASONS)
    )
    return Calibrated(scales, dataclasses.replace(limits, counts=(*counts.tolist(),)), logits, gold)


def _logits(part: HeldOut) -> Logits:
    model = part.model
    found = list(part.texts.in_parts(lambda _, texts: model.logits(texts), len(model.labels)))
    return {name: np.concatenate([each[name] for each in found]) for name in model.terms}


def _answered(
    part: HeldOut, logits: Logits, scales: dict[str, float], limits: Abstention
) -> list[np.ndarray]:
    """Each row's best label, its probability, a reason that no threshold changes, and its signs."""
    model = dataclasses.replace(part.model, scales=scales, abstention=limits)

    def work(rows: slice, texts: Tokenized) -> tuple[np.ndarray, ...]:
        found = model.answer({name: values[rows] for name, values in logits.items()}, texts)
        return found.best, found.confidence, found.reason, model.signs(found, texts)

    return list(
        map(np.concatenate, zip(*part.texts.in_parts(work, len(model.labels)), strict=True))
    )
