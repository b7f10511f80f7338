"""report.html, the page about a run."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax import metrics
from das_jax.data.checks import Finding
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example, Label
from das_jax.fitting.fit import Fitted
from das_jax.inference.model import Answers, Model
from das_jax.reports import cards, plots, render
from das_jax.training.selection import best_epoch

_CASES, _CONFUSIONS, _SUSPECTS = 200, 12, 25


class Suspect(NamedTuple):
    margin: float  # How much more probable `likelier` is than the row's own label.
    example: Example
    likelier: Label


def suspects(model: Model, examples: Sequence[Example], probabilities: np.ndarray) -> list[Suspect]:
    """Rows whose label is probably wrong, by `probabilities` that were not fitted to them."""
    found = []
    for example, row in zip(examples, probabilities, strict=True):
        own = model.label_number(example.label)
        if own >= 0 and (margin := float(row.max() - row[own])) > 0.5:
            found.append(Suspect(margin, example, model.labels[row.argmax()]))
    return found


def run_report(
    corpus: Corpus,
    config: ConfigDict,
    fitted: Fitted,
    answers: Mapping[str, Answers],
    scores: Mapping[str, Any],
    statistics: Mapping[str, float],
    findings: Sequence[Finding],
    audited: Mapping[str, Any],
) -> str:
    model, history = fitted.model, fitted.history
    doubted = [
        s for n, a in answers.items() for s in suspects(model, corpus.splits[n], a.probabilities)
    ]
    if fitted.second_opinion is not None:
        doubted += suspects(model, corpus.train, fitted.second_opinion)
    kept = best_epoch(history, config.optim.keep)
    losses = {"train_classification": "train, with dropout", "valid_loss": "valid"}
    figures = {"Classification loss": plots.learning_curve(history, losses, kept)}
    if "valid_macro_f1" in history[0]:
        lines = {"valid_accuracy": "accuracy", "valid_macro_f1": "macro-F1"}
        title = "Validation scores" + " (network alone)" * bool(model.ngrams)
        figures[title] = plots.learning_curve(history, lines, kept)
    if "valid_attention_mass" in history[0] and not model.impermissible.removed:
        lines = {"valid_accuracy": "accuracy", "valid_attention_mass": "attention on them"}
        figures["Impermissible tokens (valid)"] = plots.learning_curve(history, lines, kept)
        lines = {f"valid_{name}_norm": name for name in ("permissible", "impermissible")}
        figures["Mean norm of a token's vector"] = plots.learning_curve(history, lines, kept)

    split = next((name for name in ("test", "valid") if name in answers), None)
    confusions, shown = [], []
    if split:
        examples = corpus.splits[split]
        tail = list(map(str, metrics.tail_labels(model.label_counts)))
        figure = plots.f1_by_frequency(scores[split]["per_label"], tail)
        figures[f"F1 against label frequency ({split})"] = figure
        pairs = zip(
            (e.label for e in examples), (model.labels[n] for n in answers[split].best), strict=True
        )
        confusions = collections.Counter(p for p in pairs if p[0] != p[1]).most_common(_CONFUSIONS)
        rows = ((e.text, e.label, e.place) for e in _spread_over_labels(examples, config.seed))
        shown = list(cards.explain_as_cards(model, rows))
    return render(
        "report.html",
        corpus=corpus,
        config=configs.flatten(config),
        model=model,
        scores={name: scores[name] for name in answers},
        statistics=statistics,
        findings=findings,
        figures=figures,
        split=split,
        confusions=confusions,
        suspects=sorted(doubted, key=lambda suspect: -suspect.margin)[:_SUSPECTS],
        suspects_cover_train=fitted.second_opinion is not None,
        cards=shown,
        audited=audited,
        highlight=model.highlight,
    )


def _spread_over_labels(examples: Sequence[Example], seed: int) -> list[Example]:
    """A random row of each label, then a second of each, and so on, right or wrong."""
    turns: dict[Label, int] = collections.Counter()
    ranked: list[tuple[int, int, Example]] = []
    for row in np.random.default_rng(seed).permutation(len(examples)):
        turns[examples[row].label] += 1
        ranked.append((turns[examples[row].label], len(ranked), examples[row]))
    return [example for *_, example in sorted(ranked)[:_CASES]]
