"""From a prepared corpus to a calibrated model. The test split is never read here."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from ml_collections import FrozenConfigDict

from das_jax.classifier import calibration, evaluation, results
from das_jax.classifier.model import Cases, Model
from das_jax.classifier.network.task import make_task
from das_jax.classifier.ngrams.svm import Linear, fit_ngram_term, is_large
from das_jax.classifier.ngrams.term import NgramTerm
from das_jax.classifier.prepare import Prepared
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Examples
from das_jax.support import parallel
from das_jax.support.store import Entry, Store
from das_jax.text import vectors
from das_jax.text.tokens import Tokens
from das_jax.training import loop
from das_jax.training.hosts import ALONE, Hosts
from das_jax.training.selection import History
from das_jax.training.step import Params

_USUAL_NGRAM_SCALE = 4.0
# A validation split with more rows, and more rows times labels, calibrates through a sample.
_CALIBRATION_ROWS, _CALIBRATION_LOGITS = 10_000, 4_000_000


_Terms = tuple[Linear | None, NgramTerm | None]  # To calibrate with, and to keep.


class SecondOpinion(NamedTuple):
    """On the training rows whose label the other rows speak against the most."""

    rows: np.ndarray
    probabilities: np.ndarray  # [rows, labels]


class Fitted(NamedTuple):
    model: Model
    history: History
    valid: evaluation.Judged | None
    second_opinion: SecondOpinion | None


def fit(
    corpus: Corpus, prepared: Prepared, folder: Path | None = None, hosts: Hosts = ALONE
) -> Fitted:
    """For the leading host. Any others `assist`."""
    config, (model, task) = prepared.config, begin(corpus, prepared, hosts)
    terms: Callable[[], _Terms] = functools.partial(_fit_terms, model, corpus, prepared)
    if not is_large(prepared.tokens):  # liblinear uses the core that small steps leave idle.
        terms = parallel.in_background(terms).result
    params, history = _train_network(model, task, prepared, folder)
    linear, kept = terms()

    model = dataclasses.replace(model, params=params, ngrams=linear.term if linear else None)
    drawn = np.random.default_rng(config.seed).permutation(len(corpus.valid))
    most = max(_CALIBRATION_ROWS, _CALIBRATION_LOGITS // len(model.labels))
    sample = corpus.valid[np.sort(drawn[:most])]
    model, parts = _calibrated(model, sample, config.abstain.target_accuracy)
    judged = evaluation.judge(model, corpus.valid) if corpus.valid else None
    second_opinion = None
    if linear:
        scale = calibration.fit_scales(parts[1:], model.numbers_of(sample), [_USUAL_NGRAM_SCALE])
        real = linear.doubted < len(corpus.train)  # Not a label's name.
        probabilities = calibration.softmax(scale * linear.left_out_logits[real])
        second_opinion = SecondOpinion(linear.doubted[real], probabilities)
    model = dataclasses.replace(model, ngrams=kept)
    if config.data.keep_examples:
        held_out = corpus.valid if corpus.valid_is_from_train else []
        model = dataclasses.replace(model, cases=_cases(model, corpus.train + held_out))
    return Fitted(model, history, judged, second_opinion)


def assist(corpus: Corpus, prepared: Prepared, folder: Path, hosts: Hosts) -> None:
    """Takes this host's share of the network's batches and validation."""
    _train_network(*begin(corpus, prepared, hosts), prepared, folder)


def _train_network(
    model: Model, task: loop.Task, prepared: Prepared, folder: Path | None
) -> tuple[Params, History]:
    start = task.hosts.in_turn(lambda: initial_params(model, prepared))
    return loop.train(task, start, prepared.config.optim, prepared.config.seed, folder)


def begin(corpus: Corpus, prepared: Prepared, hosts: Hosts = ALONE) -> tuple[Model, loop.Task]:
    """A model that has no parameters yet, and the task that trains them."""
    counts, labels = corpus.train.counts(), corpus.labels
    model = Model(
        FrozenConfigDict(prepared.config.model),
        labels,
        [counts[label] for label in labels],
        prepared.tokenizer,
        prepared.config.text.max_tokens,
        prepared.vocabulary,
        params=None,
        columns=corpus.columns,
        word_pieces=prepared.pretrained.word_pieces if prepared.pretrained else None,
        impermissible=prepared.impermissible,
    )
    return model, make_task(model, prepared, corpus.valid, hosts)


def initial_params(model: Model, prepared: Prepared) -> Params:
    config, table = prepared.config, prepared.stored_vectors
    settings = config.model.width, config.seed

    def learn() -> Iterator[Entry]:
        method = vectors.METHODS[config.text.vectors]
        yield {"table": method(prepared.tokens, prepared.vocabulary, *settings)}

    if prepared.pretrained:
        given = prepared.pretrained.params
    else:
        if table is None:
            store = prepared.store.under(config.text.vectors, settings)
            table = store.entry("vectors", learn)["table"]
        given = {"vectors": vectors.standardised(table)}

    def start(key: jax.Array) -> Params:
        drawn = model.module.init(key, np.zeros((1, 1, 1), np.int32), np.ones((1, 1), bool))
        return {name: part for name, part in drawn["params"].items() if name not in given}

    return jax.device_get(jax.jit(start)(jax.random.key(config.seed))) | given


def _fit_terms(model: Model, corpus: Corpus, prepared: Prepared) -> _Terms:
    config, examples, store = prepared.config, prepared.examples, prepared.store
    if not config.ngrams.enabled:
        return None, None

    def fitted(tokens: Tokens, rows: Examples, store: Store) -> Linear:
        return fit_ngram_term(tokens, rows.distinct(), model.numbers_of(rows), config, store)

    linear = fitted(prepared.tokens, examples, store)
    if not corpus.valid_is_from_train or is_large(prepared.tokens):
        return linear, linear.term
    # Rows that were held out only to calibrate are the user's training data all the same.
    examples = examples + corpus.valid
    tokens = model.encode(list(examples.texts)).tokens
    return linear, fitted(tokens, examples, store.under("with valid")).term


def _calibrated(model: Model, examples: Examples, target: float) -> tuple[Model, np.ndarray]:
    """Also gives the parts of the examples' logits."""

    def work(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        encoded = model.encode(texts)
        return model.logit_parts(encoded).swapaxes(0, 1), encoded.readable

    found = list(results.in_chunks(work, examples.texts, len)) or [work([])]
    by_text, usable = map(np.concatenate, zip(*found, strict=True))
    parts, gold = by_text.swapaxes(0, 1), model.numbers_of(examples)
    # Where calibration starts from. On few rows the network is much the weaker of the two parts.
    rows = sum(model.train_counts)
    usual = [0.8 * rows / (rows + 3000), _USUAL_NGRAM_SCALE] if model.ngrams else [1.0]
    scales = tuple(calibration.fit_scales(parts, gold, usual).tolist())
    probabilities = calibration.softmax(calibration.combined(parts[:, usable], scales))
    right = probabilities.argmax(1) == gold[usable]
    threshold, note = calibration.choose_threshold(probabilities.max(1), right, target)
    chosen = calibration.Calibration(scales, threshold, target, note)
    return dataclasses.replace(model, calibration=chosen), parts


def _cases(model: Model, examples: Examples) -> Cases:
    kept = examples[examples.distinct()]
    summaries = results.in_chunks(lambda part: model.explain(part).summary, kept.texts, len)
    return Cases(list(kept.texts), model.numbers_of(kept), np.concatenate(list(summaries)))
