"""From a prepared corpus to a calibrated model. The test split is never read here."""

import collections
import dataclasses
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from ml_collections import FrozenConfigDict

from das_jax import runtime
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example
from das_jax.fitting.classification import make_task
from das_jax.fitting.linear import fit_ngram_term
from das_jax.fitting.prepare import Prepared, distinct_texts
from das_jax.inference import calibration, results
from das_jax.inference.model import Answers, Cases, Encoded, Model
from das_jax.inference.ngram_term import NgramTerm
from das_jax.text import vectors
from das_jax.training import loop
from das_jax.training.selection import History
from das_jax.training.step import Params

_USUAL_NGRAM_SCALE = 4.0


class Fitted(NamedTuple):
    model: Model
    history: History
    valid_answers: Answers
    second_opinion: np.ndarray | None  # [train rows, labels]: probabilities by the other rows.


class _Terms(NamedTuple):
    calibrated_with: NgramTerm | None = None
    kept: NgramTerm | None = None
    left_out_logits: np.ndarray | None = None


def fit(corpus: Corpus, prepared: Prepared, folder: Path | None = None) -> Fitted:
    config, (model, task) = prepared.config, begin(corpus, prepared)
    # The SVM uses the core that the network's small steps leave idle.
    pool = ThreadPoolExecutor(1)
    fitting = pool.submit(_fit_terms, model, corpus, prepared)
    pool.shutdown(wait=False)
    start = initial_params(model, prepared)
    params, history = loop.train(task, start, config.optim, config.seed, folder)
    terms = fitting.result()

    model = dataclasses.replace(model, params=params, ngrams=terms.calibrated_with)
    valid, gold = model.encode([e.text for e in corpus.valid]), model.numbers_of(corpus.valid)
    parts = model.logit_parts(valid)
    model = _calibrated(model, parts, valid, gold, config.abstain.target_accuracy)
    answers, second_opinion = model.answers(parts, valid), None
    if terms.left_out_logits is not None:
        scale = calibration.fit_scales(parts[1:], gold, [_USUAL_NGRAM_SCALE])
        second_opinion = calibration.softmax(scale * terms.left_out_logits[: len(corpus.train)])
    model = dataclasses.replace(model, ngrams=terms.kept)
    if config.data.keep_examples:
        held_out = corpus.valid if corpus.valid_is_from_train else []
        model = dataclasses.replace(model, cases=_cases(model, corpus.train + held_out))
    return Fitted(model, history, answers, second_opinion)


def begin(corpus: Corpus, prepared: Prepared) -> tuple[Model, loop.Task]:
    """A model that has no parameters yet, and the task that trains them."""
    runtime.prepare_for_training()
    counts, labels = collections.Counter(example.label for example in corpus.train), corpus.labels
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
    return model, make_task(model, prepared, corpus.valid)


def initial_params(model: Model, prepared: Prepared) -> Params:
    config, table = prepared.config, prepared.stored_vectors
    if prepared.pretrained:
        given = prepared.pretrained.params
    else:
        if table is None:
            method = vectors.METHODS[config.text.vectors]
            table = method(prepared.tokens, prepared.vocabulary, config.model.width, config.seed)
        given = {"vectors": vectors.standardised(table)}

    def start(key: jax.Array) -> Params:
        drawn = model.module.init(key, np.zeros((1, 1, 1), np.int32), np.ones((1, 1), bool))
        return {name: part for name, part in drawn["params"].items() if name not in given}

    return jax.device_get(jax.jit(start)(jax.random.key(config.seed))) | given


def _fit_terms(model: Model, corpus: Corpus, prepared: Prepared) -> _Terms:
    config, examples, tokens = prepared.config, prepared.examples, prepared.tokens
    if not config.ngrams.enabled:
        return _Terms()
    term, logits = fit_ngram_term(
        tokens, distinct_texts(examples), model.numbers_of(examples), config
    )
    if not corpus.valid_is_from_train:
        return _Terms(term, term, logits)
    # Rows that were held out only to calibrate are the user's training data all the same.
    examples = examples + corpus.valid
    tokens = model.encode([example.text for example in examples]).tokens
    kept, _ = fit_ngram_term(tokens, distinct_texts(examples), model.numbers_of(examples), config)
    return _Terms(term, kept, logits)


def _calibrated(
    model: Model, parts: np.ndarray, valid: Encoded, gold: np.ndarray, target: float
) -> Model:
    # Where calibration starts from. On few rows the network is much the weaker of the two parts.
    rows = sum(model.train_counts)
    usual = [0.8 * rows / (rows + 3000), _USUAL_NGRAM_SCALE] if model.ngrams else [1.0]
    scales = tuple(calibration.fit_scales(parts, gold, usual).tolist())
    scaled = dataclasses.replace(model, calibration=calibration.Calibration(scales))
    answers, usable = scaled.answers(parts, valid), valid.readable
    threshold, note = calibration.choose_threshold(
        answers.confidence[usable], (answers.best == gold)[usable], target
    )
    found = calibration.Calibration(scales, threshold, target, note)
    return dataclasses.replace(model, calibration=found)


def _cases(model: Model, examples: Sequence[Example]) -> Cases:
    kept = [examples[row] for row in distinct_texts(examples)]
    texts = [example.text for example in kept]
    summaries = results.in_chunks(lambda part: model.explain(part).summary, texts, len)
    return Cases(texts, model.numbers_of(kept), np.concatenate(list(summaries)))
