"""report.html, the page about a run."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax.classifier import metrics
from das_jax.classifier.fit import Fitted
from das_jax.classifier.model import Model
from das_jax.classifier.run_scores import Scored, on_seen_rows
from das_jax.data.checks import Finding
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example, Examples, Label
from das_jax.reports import breakdown, browser, cards, plots, render
from das_jax.reports.origin import Origin
from das_jax.training.selection import best_epoch

_CASES, _SUSPECTS = 200, 25


class Suspect(NamedTuple):
    """A row whose label is probably wrong."""

    margin: float  # How much more probable `likelier` is than the row's own label.
    example: Example
    likelier: Label


def suspects(
    model: Model, examples: Examples, best: np.ndarray, margins: np.ndarray
) -> list[Suspect]:
    """Rows whose label is probably wrong, by probabilities that were not fitted to them."""
    rows = np.argsort(-margins, kind="stable")[:_SUSPECTS]
    rows = rows[margins[rows] > 0.5].tolist()
    return [Suspect(float(margins[row]), examples[row], model.labels[best[row]]) for row in rows]


def run_report(
    corpus: Corpus,
    config: ConfigDict,
    fitted: Fitted,
    scored: Mapping[str, Scored],
    statistics: Mapping[str, float],
    findings: Sequence[Finding],
    audited: Mapping[str, Any],
    origin: Origin,
) -> str:
    """Renders the report of a finished run."""
    if "test" in scored and scored["test"] is scored.get("valid"):  # The same folds score both.
        scored = {"test": scored["test"]}
    split = next((name for name in ("test", "valid") if name in scored), None)
    return render(
        "report.html",
        origin=origin,
        corpus=corpus,
        config=configs.flatten(config),
        model=fitted.model,
        scores={name: scored[name].scores for name in ("test", "valid") if name in scored},
        split=split,
        main=split and _main_split(fitted.model, scored[split], config.seed, origin),
        statistics=statistics,
        findings=findings,
        curves=_learning_curves(fitted, config.optim.keep) if fitted.history else {},
        suspects=_most_doubtful(corpus, fitted, scored),
        suspects_cover_train=fitted.second_opinion is not None or corpus.folds is not None,
        audited=audited,
        choice=fitted.choice,
    )


def _main_split(model: Model, scored: Scored, seed: int, origin: Origin) -> dict[str, Any]:
    """What the report shows of the split that its headline figures come from."""
    labels, per_label = breakdown.by_label(model, scored), scored.scores["per_label"]
    tail = list(map(str, metrics.tail_labels(model.labels.counts_by_name)))
    shown: list[cards.Card] = []
    for part in scored.parts:
        drawn = _spread_over_labels(part.examples, seed)[: _CASES // len(scored.parts)]
        rows = (row._replace(place=origin.short(row.place)) for row in drawn)
        shown += cards.explain_as_cards(part.model, rows)
    return {
        "labels": labels,
        "weak": breakdown.weak(labels),
        "weak_below": breakdown.WEAK_BELOW,
        "untested": [name for name in model.labels.names if str(name) not in per_label],
        "confusions": breakdown.confusions(model, scored),
        "answered_none": breakdown.answered_none(scored),
        "coverages": breakdown.by_coverage(model, scored),
        "frequency": plots.f1_by_frequency(per_label, tail),
        "seen": on_seen_rows(scored.scores),
        "cards": browser.packed(shown),
    }


def _most_doubtful(corpus: Corpus, fitted: Fitted, scored: Mapping[str, Scored]) -> list[Suspect]:
    model, doubted = fitted.model, []
    for _, examples, judged, _ in scored.values():
        doubted += suspects(model, examples, judged.best, judged.confidence - judged.own)
    if fitted.second_opinion:
        rows, best, margins = fitted.second_opinion
        doubted += suspects(model, corpus.train[rows], best, margins)
    return sorted(doubted, key=lambda suspect: -suspect.margin)[:_SUSPECTS]


def _learning_curves(fitted: Fitted, keep: str) -> dict[str, plots.Plot]:
    history, curves = fitted.history, {"loss": ["train_classification", "valid_loss"]}
    if "valid_macro_f1" in history[0]:
        curves["scores"] = ["valid_accuracy", "valid_macro_f1"]
    if "valid_attention_mass" in history[0] and not fitted.model.preprocessor.impermissible.removed:
        curves["mass"] = ["valid_accuracy", "valid_attention_mass"]
        curves["norms"] = ["valid_permissible_norm", "valid_impermissible_norm"]
    kept = best_epoch(history, keep)
    return {name: plots.learning_curve(history, keys, kept) for name, keys in curves.items()}


def _spread_over_labels(examples: Examples, seed: int) -> Examples:
    """A random row of each label, then a second of each, and so on, right or wrong."""
    shuffled = examples[np.random.default_rng(seed).permutation(len(examples))]
    by_label = np.argsort(shuffled.codes, kind="stable")
    codes, turns = shuffled.codes[by_label], np.empty(len(examples), int)
    turns[by_label] = np.arange(len(codes)) - np.searchsorted(codes, codes)
    return shuffled[np.argsort(turns, kind="stable")]
