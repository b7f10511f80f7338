"""The scores that a run reports, all from rows that the scoring model never saw."""

import functools
import operator
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from das_jax.classifier import evaluation, label_sets, metrics
from das_jax.classifier.evaluation import Judged
from das_jax.classifier.fit import Fitted
from das_jax.classifier.held_out import HeldOut
from das_jax.classifier.results import Record
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Examples
from das_jax.text.preprocessing import Tokenized

# New texts resemble old ones too, so a given split is scored whole, as its makers meant. That ends
# where its unseen rows are the fewer, or have this many times its errors, or this much more.
_TOLERATED_RATIO, _TOLERATED_GAIN = 4 / 3, 0.05
_LEAST_UNSEEN = 30
_MAIN = ("accuracy", "macro_f1", "tail_f1", "rows")
_OVER_LABELS = {"macro_precision", "macro_recall", "macro_f1", "tail_f1"}
_OVER_ROWS = {"accuracy", "coverage", "micro_precision", "micro_recall", "micro_f1"}


class Scored(NamedTuple):
    """One split's rows, their answers and scores, and the models that gave them."""

    parts: list[HeldOut]
    examples: Examples
    judged: Judged
    scores: Record


def score_run(
    corpus: Corpus, fitted: Fitted, tokens: Mapping[str, Tokenized] = {}
) -> dict[str, Scored]:
    """Scores `valid` and `test`, where there are rows. `tokens` may have those of either."""
    model, found = fitted.model, {}

    def split(name: str) -> HeldOut:
        examples = corpus.splits[name]
        return HeldOut(model, examples, tokens.get(name) or model.preprocessor.corpus(examples)[1])

    if corpus.folds is not None:
        folds = int(corpus.folds.max()) + 1
        found["valid"] = _scored(fitted.held_out, 1 - 1 / folds)
        found["valid"].scores["folds"] = folds
    elif corpus.valid and corpus.valid_is_from_train:
        found["valid"] = _drawn(fitted.held_out, corpus)
    elif corpus.valid and model.several and fitted.held_out:
        found["valid"] = _scored(fitted.held_out)  # With thresholds that other rows chose.
    elif corpus.valid:
        found["valid"] = score_given(split("valid"), corpus.is_unseen("valid"))
    if corpus.test and corpus.is_one_file:
        new = corpus.test.once() & corpus.is_unseen("test")  # A review may add a near copy.
        found["test"] = _drawn([split("test").take(new)], corpus)
    elif corpus.test:
        found["test"] = score_given(split("test"), corpus.is_unseen("test"), found.get("valid"))
    elif corpus.is_one_file and corpus.folds is not None:
        found["test"] = found["valid"]
    return found


def score_given(part: HeldOut, unseen: np.ndarray, valid: Scored | None = None) -> Scored:
    """Scores rows that the user chose. If too few are `unseen` by the model, `valid` stands in."""
    whole = _scored([part])
    if unseen.all():
        return whole
    rows, clean = unseen & part.examples.once(), None
    if valid and rows.sum() < _LEAST_UNSEEN:
        clean = valid._replace(scores=dict(valid.scores))
    elif rows.any():
        examples, judged = part.examples[rows], whole.judged.take(rows)
        scores = evaluation.evaluate(part.model, examples, judged)
        clean = Scored([part.take(rows)], examples, judged, scores)
    both: Record = {"seen_rows": int((~unseen).sum())}
    for key, each in ("all_rows", whole), ("unseen_rows", clean):
        both[key] = each and {name: each.scores[name] for name in _MAIN}
    chosen = clean if clean and (unseen.mean() < 0.5 or _flattered(whole, clean)) else whole
    chosen.scores.update(both)
    return chosen


def _drawn(parts: list[HeldOut], corpus: Corpus) -> Scored:
    """Scores a split that the run drew, with intervals that allow for how it treats rare labels."""
    scored = _scored(parts)
    _allow_for_missing_labels(scored)
    _allow_for_moved_rows(scored, np.isin(scored.examples.groups, corpus.moved_groups))
    return scored


def _allow_for_missing_labels(scored: Scored) -> None:
    """A drawn split lacks some rare labels, so its macro scores' intervals allow those to be 0."""
    labels, ends = scored.parts[0].model.labels, scored.scores["intervals"]
    drawn = label_sets.indicator(labels.numbers_of(scored.examples), len(labels)).sum(axis=0) > 0
    tail = list(map(labels.number, metrics.tail_labels(labels.counts_by_name)))
    for name in ends.keys() & _OVER_LABELS:
        ends[name][0] *= float(np.mean(drawn[tail] if name == "tail_f1" else drawn))


def _allow_for_moved_rows(scored: Scored, moved: np.ndarray) -> None:
    """Moved rows make rare labels too common, so intervals also cover those of the other rows."""
    if moved.all() or not moved.any():
        return
    others = scored.examples[~moved], scored.judged.take(~moved)
    ends = scored.scores["intervals"]
    by_chance = evaluation.evaluate(scored.parts[0].model, *others)["intervals"]
    for name in ends.keys() & by_chance.keys() & _OVER_ROWS:
        both = ends[name] + by_chance[name]
        ends[name] = [min(both), max(both)]


def _flattered(whole: Scored, clean: Scored) -> bool:
    errors, unseen_errors = (1 - each.scores["accuracy"] for each in (whole, clean))
    return unseen_errors > min(_TOLERATED_RATIO * errors, errors + _TOLERATED_GAIN)


def _scored(parts: list[HeldOut], trained_on: float = 1) -> Scored:
    examples = functools.reduce(operator.add, (part.examples for part in parts))
    judged = Judged.joined(part.judge() for part in parts)
    return Scored(
        parts, examples, judged, evaluation.evaluate(parts[0].model, examples, judged, trained_on)
    )


def on_seen_rows(scores: Record) -> str:
    """Says how a given split was scored, if some of its rows are not new to the model."""
    if "seen_rows" not in scores:
        return ""
    whole, unseen = scores["all_rows"], scores["unseen_rows"]
    if not unseen:
        return (
            "The model was trained on every one of these rows, or on its like. The scores say "
            "nothing about new texts; the run's report has those that do."
        )
    return (
        f"{scores['seen_rows']:,} of these {whole['rows']:,} rows are not new to the model: it "
        f"has seen them, a near copy or their group. Accuracy is {whole['accuracy']:.1%} with "
        f"them, and {unseen['accuracy']:.1%} on {unseen['rows']:,} rows that are new. The scores "
        f"are of the {'former' if whole.items() <= scores.items() else 'latter'}."
    )
