"""From a prepared corpus to a calibrated model. The test split is never read here."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from das_jax.classifier import calibration, evaluation
from das_jax.classifier.calibration import Calibration
from das_jax.classifier.model import Cases, Model
from das_jax.classifier.prepare import Prepared
from das_jax.classifier.term import Term
from das_jax.classifier.terms import TERMS
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Examples, characters
from das_jax.support import parallel
from das_jax.training.hosts import ALONE, Hosts
from das_jax.training.selection import History

# A validation split with more rows, and more rows times labels, calibrates through a sample.
_CALIBRATION_ROWS, _CALIBRATION_LOGITS = 10_000, 4_000_000


class SecondOpinion(NamedTuple):
    """Leave-one-out probabilities of the training rows whose label is the most doubtful."""

    rows: np.ndarray
    probabilities: np.ndarray  # [rows, labels]


class Fitted(NamedTuple):
    """A model, and what was learned about it on the way."""

    model: Model
    history: History
    valid: evaluation.Judged | None
    second_opinion: SecondOpinion | None


def fit(corpus: Corpus, data: Prepared, folder: Path | None = None, hosts: Hosts = ALONE) -> Fitted:
    """Trains every term, then calibrates. Process 0 calls this; the others call `assist`."""

    def fit_local() -> tuple[dict[str, Term], dict[str, Term]]:
        # Rows that were held out only to calibrate are the user's training data all the same.
        again = corpus.valid_is_from_train and not data.is_large
        return _fit_terms(data, False), _fit_terms(data.with_valid(), False) if again else {}

    # The local terms use the core that small steps leave idle. On a large corpus they need all.
    local: Callable = fit_local if data.is_large else parallel.in_background(fit_local).result
    terms = assist(data, folder, hosts)
    more, refitted = local()
    terms |= more

    drawn = np.random.default_rng(data.config.seed).permutation(len(corpus.valid))
    sample = np.sort(drawn[: max(_CALIBRATION_ROWS, _CALIBRATION_LOGITS // len(data.labels))])
    texts, gold = data.valid.take(sample), data.labels.numbers_of(corpus.valid[sample])
    model = Model(data.labels, data.preprocessor, terms, Calibration({}), data.rule, corpus.columns)
    parts = list(texts.in_parts(lambda _, part: model.logits(part)))
    logits = {name: np.concatenate([part[name] for part in parts]) for name in terms}
    rows = len(corpus.train)
    prior = [term.prior_scale(rows) for term in terms.values()] if len(terms) > 1 else [1.0]
    scales = calibration.fit_scales(data.rule, logits, gold, prior)
    model = dataclasses.replace(model, calibration=Calibration(scales, threshold=0))
    answers, target = model.answer(logits, texts), data.config.abstain.target_accuracy
    known, right = ~answers.abstain, data.rule.correct(answers.best, gold)
    threshold, note = calibration.choose_threshold(answers.confidence[known], right[known], target)
    model = dataclasses.replace(model, calibration=Calibration(scales, threshold, target, note))

    judged = evaluation.judge(model, corpus.valid, data.valid) if corpus.valid else None
    second_opinion = _second_opinion(model, logits, gold)
    model = dataclasses.replace(model, terms=terms | refitted)
    if data.config.data.keep_examples:
        held_out = corpus.valid if corpus.valid_is_from_train else []
        model = dataclasses.replace(model, cases=_cases(model, corpus.train + held_out))
    return Fitted(model, list(model.network.history), judged, second_opinion)


def assist(data: Prepared, folder: Path | None, hosts: Hosts) -> dict[str, Term]:
    """Trains this process's share of the terms that all hosts fit together."""
    return _fit_terms(dataclasses.replace(data, folder=folder, hosts=hosts), distributed=True)


def _fit_terms(data: Prepared, distributed: bool) -> dict[str, Term]:
    kinds = {name: kind for name, kind in TERMS.items() if kind.distributed == distributed}
    return {name: kind.fit(data) for name, kind in kinds.items() if kind.enabled(data.config)}


def _second_opinion(
    model: Model, logits: Mapping[str, np.ndarray], gold: np.ndarray
) -> SecondOpinion | None:
    """From the first term that has left-out logits, calibrated alone on validation `logits`."""
    trained = sum(model.labels.counts)
    for name, term in model.terms.items():
        if term.left_out:
            are_texts = term.left_out[0] < trained  # The other rows are label names.
            rows, left_out = (x[are_texts] for x in term.left_out)
            prior = [term.prior_scale(trained)]
            scale = calibration.fit_scales(model.rule, {name: logits[name]}, gold, prior)[name]
            return SecondOpinion(rows, model.rule.probabilities(scale * left_out))
    return None


def _cases(model: Model, examples: Examples) -> Cases:
    kept = examples[examples.distinct()]
    summaries = parallel.in_chunks(lambda part: model.explain(part).summary, kept, characters)
    return Cases(list(kept.texts), model.labels.numbers_of(kept), np.concatenate(list(summaries)))
