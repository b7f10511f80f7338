"""report.html, the page about a run."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax.classifier import evaluation, metrics
from das_jax.classifier.fit import Fitted
from das_jax.classifier.model import Model
from das_jax.classifier.run_scores import Scored, on_seen_rows
from das_jax.data.checks import Finding
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example, Examples, Label
from das_jax.reports import cards, plots, render
from das_jax.training.selection import best_epoch

_CASES, _CONFUSIONS, _SUSPECTS = 200, 12, 25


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
) -> str:
    """Renders the report of a finished run."""
    model, history = fitted.model, fitted.history
    doubted = []
    if "test" in scored and scored["test"] is scored.get("valid"):  # The same folds score both.
        scored = {"test": scored["test"]}
    for _, examples, judged, _ in scored.values():
        doubted += suspects(model, examples, judged.best, judged.confidence - judged.own)
    if fitted.second_opinion:
        rows, probabilities = fitted.second_opinion
        own = probabilities[np.arange(len(rows)), model.labels.numbers_of(corpus.train[rows])]
        margins = probabilities.max(axis=1) - own
        doubted += suspects(model, corpus.train[rows], probabilities.argmax(axis=1), margins)
    kept = best_epoch(history, config.optim.keep)
    losses = {"train_classification": "train, with dropout", "valid_loss": "valid"}
    figures = {"Classification loss": plots.learning_curve(history, losses, kept)}
    if "valid_macro_f1" in history[0]:
        lines = {"valid_accuracy": "accuracy", "valid_macro_f1": "macro-F1"}
        title = "Validation scores" + " (network alone)" * (len(model.terms) > 1)
        figures[title] = plots.learning_curve(history, lines, kept)
    if "valid_attention_mass" in history[0] and not model.preprocessor.impermissible.removed:
        lines = {"valid_accuracy": "accuracy", "valid_attention_mass": "attention on them"}
        figures["Impermissible tokens (valid)"] = plots.learning_curve(history, lines, kept)
        lines = {f"valid_{name}_norm": name for name in ("permissible", "impermissible")}
        figures["Mean norm of a token's vector"] = plots.learning_curve(history, lines, kept)

    split = next((name for name in ("test", "valid") if name in scored), None)
    confusions, shown = [], list[cards.Card]()
    if split:
        parts, examples, judged, scores = scored[split]
        tail = list(map(str, metrics.tail_labels(model.labels.counts_by_name)))
        figure = plots.f1_by_frequency(scores["per_label"], tail)
        figures[f"F1 against label frequency ({split})"] = figure
        pairs = zip(examples.labels, (model.labels[n] for n in judged.best), strict=True)
        confusions = collections.Counter(p for p in pairs if p[0] != p[1]).most_common(_CONFUSIONS)
        for part in parts:
            drawn = _spread_over_labels(part.examples, config.seed)[: _CASES // len(parts)]
            shown += cards.explain_as_cards(part.model, drawn)
    return render(
        "report.html",
        corpus=corpus,
        config=configs.flatten(config),
        model=model,
        scores={name: each.scores for name, each in scored.items()},
        with_interval=evaluation.with_interval,
        on_seen_rows=on_seen_rows,
        statistics=statistics,
        findings=findings,
        figures=figures,
        split=split,
        confusions=confusions,
        suspects=sorted(doubted, key=lambda suspect: -suspect.margin)[:_SUSPECTS],
        suspects_cover_train=fitted.second_opinion is not None or corpus.folds is not None,
        cards=shown,
        audited=audited,
        highlight=model.highlight,
    )


def _spread_over_labels(examples: Examples, seed: int) -> Examples:
    """A random row of each label, then a second of each, and so on, right or wrong."""
    shuffled = examples[np.random.default_rng(seed).permutation(len(examples))]
    by_label = np.argsort(shuffled.codes, kind="stable")
    codes, turns = shuffled.codes[by_label], np.empty(len(examples), int)
    turns[by_label] = np.arange(len(codes)) - np.searchsorted(codes, codes)
    return shuffled[np.argsort(turns, kind="stable")]
