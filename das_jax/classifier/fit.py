"""From a prepared corpus to a calibrated model. The test split is never read here."""

import dataclasses
import functools
import importlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from das_jax.classifier import held_out
from das_jax.classifier.held_out import Calibrated, HeldOut, SecondOpinion
from das_jax.classifier.model import Cases, Model
from das_jax.classifier.prepare import Prepared
from das_jax.classifier.pretrained import choice as choosing
from das_jax.classifier.pretrained.choice import Choice
from das_jax.classifier.term import Term
from das_jax.classifier.terms import TERMS
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Examples
from das_jax.support import parallel
from das_jax.training.hosts import ALONE, Hosts
from das_jax.training.selection import History

_COSTLY_FOLDS = 5
_BESIDE_PRETRAINED = 0.4  # The share of its usual scale that calibration expects of another term.

Terms = dict[str, Term]


class Fitted(NamedTuple):
    """A model, and what was learned about it on the way."""

    model: Model
    history: History
    held_out: list[HeldOut]  # The folds, and last the validation split, with each text once.
    second_opinion: SecondOpinion | None
    choice: Choice | None = None  # Of the pretrained term, if it was considered.


def fit(corpus: Corpus, data: Prepared, folder: Path | None = None, hosts: Hosts = ALONE) -> Fitted:
    """Trains every term, then calibrates. Process 0 calls this; the others call `assist`."""
    data, choice = choosing.with_encoder(corpus, data)
    # Rows that were held out only to calibrate are the user's training data all the same.
    refit = corpus.valid_is_from_train and not data.is_large
    terms, refitted = _train(data, folder, hosts, refit)
    model = Model(data.labels, data.preprocessor, terms, {}, rule=data.rule, columns=corpus.columns)
    parts = [
        *_folds(corpus, data, model, bool(folder)),
        HeldOut(model, corpus.valid, data.valid).take(corpus.is_unseen("valid")),
    ]
    parts = [part.take(part.examples.once()) for part in parts]

    config, calibrated = data.config, _calibrate(parts, corpus, data)
    if choice and choice.is_used:
        plain = [part._replace(model=choosing.without_term(part.model)) for part in parts]
        without = _calibrate(plain, corpus, data)
        if not (choice := choosing.judged(choice, calibrated, without)).is_used:
            model, calibrated = choosing.without_term(model), without
    # Folds have judged every training row already.
    folded = corpus.folds is not None
    second_opinion = None if folded else held_out.second_opinion(model, calibrated, corpus.train)
    final = {name: refitted.get(name, term).finished() for name, term in model.terms.items()}
    model = dataclasses.replace(calibrated.applied(model), terms=final)
    if choice and choice.is_used:
        choice = choice._replace(slowdown=choosing.slowdown(model, data.train))
    if config.data.keep_examples:
        more = corpus.valid if corpus.valid_is_from_train else []
        model = dataclasses.replace(model, cases=_cases(model, corpus.train + more))
    history = list(model.network.history) if model.has_network else []
    return Fitted(model, history, calibrated.parts, second_opinion, choice)


def assist(data: Prepared, folder: Path | None, hosts: Hosts) -> Terms:
    """Trains this process's share of the terms that all hosts fit together."""
    return _fit_terms(dataclasses.replace(data, folder=folder, hosts=hosts), distributed=True)


def _train(data: Prepared, folder: Path | None, hosts: Hosts, refit: bool) -> tuple[Terms, Terms]:
    """All the terms, and with `refit` the local ones again with the validation rows."""
    # Before the thread starts: two threads that import one library at once can get half of it.
    importlib.import_module("das_jax.classifier.ngrams.svm")
    list(TERMS.values())

    def fit_local() -> tuple[Terms, Terms]:
        return _fit_terms(data, False), _fit_terms(data.with_valid(), False) if refit else {}

    # The local terms use the core that small steps leave idle. On a large corpus they need all.
    local: Callable = fit_local if data.is_large else parallel.in_background(fit_local).result
    terms = assist(data, folder, hosts)
    more, refitted = local()
    return terms | more, refitted


def _calibrate(parts: list[HeldOut], corpus: Corpus, data: Prepared) -> Calibrated:
    terms, config = parts[0].model.terms, data.config
    prior = [
        term.prior_scale(len(corpus.train))
        * (_BESIDE_PRETRAINED if choosing.NAME in terms.keys() - {name} else 1)
        for name, term in terms.items()
    ]
    prior = prior if len(terms) > 1 else [1.0]
    # Attention on impermissible words is measured by what the network does with every text.
    gated = config.ngrams.gate and not data.several and data.train.marked is None
    return held_out.calibrate(parts, prior, config.abstain.target_accuracy, config.seed, gated)


def _folds(corpus: Corpus, data: Prepared, final: Model, shown: bool) -> Iterator[HeldOut]:
    """Each fold, with a model that lacks it. Folds share the costly terms, which lack them all."""
    if (folds := corpus.folds) is None:
        return
    shared = np.unique(folds[folds >= 0] % _COSTLY_FOLDS)
    for number in parallel.shown(shared, "Cross-fitting", "networks") if shown else shared:
        lacked = (folds >= 0) & (folds % _COSTLY_FOLDS == number)
        own = [np.flatnonzero(folds == fold) for fold in np.unique(folds[lacked])]
        local = parallel.in_background(functools.partial(_local_terms, data, own))
        costly = assist(data.without(np.flatnonzero(lacked)), None, ALONE)
        for rows, terms in zip(own, local.result(), strict=True):
            model = dataclasses.replace(final, terms=costly | terms)
            scored = rows[~corpus.train.picked[rows]]
            yield HeldOut(model, corpus.train[scored], data.train.take(scored))


def _local_terms(data: Prepared, folds: list[np.ndarray]) -> list[Terms]:
    return [_fit_terms(data.without(rows), distributed=False) for rows in folds]


def _fit_terms(data: Prepared, distributed: bool) -> Terms:
    kinds = {name: kind for name, kind in TERMS.items() if kind.distributed == distributed}
    return {name: kind.fit(data) for name, kind in kinds.items() if kind.enabled(data.config)}


def _cases(model: Model, examples: Examples) -> Cases:
    kept = examples[examples.distinct()]
    summaries = model.tokenized(lambda _, texts: model.explain(texts).summary, kept)
    return Cases(list(kept.texts), model.labels.numbers_of(kept), np.concatenate(list(summaries)))
