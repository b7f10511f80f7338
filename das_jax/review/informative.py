"""Unlabelled rows whose labels would teach the model the most."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse

from das_jax.classifier import abstention
from das_jax.classifier.model import Model, Texts
from das_jax.classifier.term import Contrast
from das_jax.data import grouping
from das_jax.data.examples import Examples
from das_jax.review.picks import Pick, deciding_words
from das_jax.text.ngrams import build_index

_CANDIDATES_A_PICK, _MOST_SPARE = 10, 5000
_VARIED = 2000  # Picks after so many come in the order of their worth alone.
_UNFAMILIAR_EVERY, _UNFAMILIAR_CANDIDATES = 10, 2000
_NEIGHBOURS, _CLUSTERED = 5, 0.25  # In a cluster, the mean cosine to so many rows is this high.
_RARE = 0.5  # Of the median label's rows.


class Torn(NamedTuple):
    """What the model is torn between, for each text."""

    best: np.ndarray  # Its answer.
    labels: np.ndarray  # [texts, 2]: the two likeliest; with sets, twice the most doubtful one.
    shares: np.ndarray  # [texts, 2]: their probabilities, as shares of both.
    doubt: np.ndarray  # 1 less the margin between them.
    reason: np.ndarray

    def take(self, rows: np.ndarray) -> "Torn":
        """Selects texts."""
        return Torn(*(values[rows] for values in self))

    def worth(self, counts: np.ndarray) -> np.ndarray:
        """The doubt, for more where a label has few rows: errors fall about as their root."""
        return self.doubt * (self.shares / np.sqrt(counts)[self.labels]).sum(axis=1)


def most_informative(
    model: Model, examples: Examples, wanted: int, is_new: Callable[[Examples], np.ndarray]
) -> list[Pick]:
    """Picks up to `wanted` rows in order, all of them `is_new`, and no two of them near copies."""
    distinct = np.flatnonzero(examples.distinct())
    parts = model.tokenized(lambda _, texts: _torn(model, texts), examples[distinct])
    torn, counts = Torn(*map(np.concatenate, zip(*parts, strict=True))), _counts(model)
    order = np.argsort(-torn.worth(counts), kind="stable")
    order = order[torn.reason[order] != abstention.EMPTY]
    strange = np.random.default_rng(0).permutation(
        order[torn.reason[order] == abstention.UNFAMILIAR]
    )
    size = wanted + min(_CANDIDATES_A_PICK * wanted, _MOST_SPARE)
    while True:  # Copies and old rows can crowd out the others.
        rows = order[
            (np.arange(len(order)) < size) | np.isin(order, strange[:_UNFAMILIAR_CANDIDATES])
        ]
        own = grouping.grouped({"": examples[distinct[rows]]}, None, near=True)[0][""]
        first = np.sort(np.unique(own.copies, return_index=True)[1])
        rows = rows[first[is_new(own)[first]]]
        if len(rows) >= wanted or size >= len(order):
            break
        size *= 4
    if not len(rows):
        return []
    torn, texts = torn.take(rows), model.preprocessor.corpus(examples[distinct[rows]])[1]
    features = build_index(texts.tokens, 1, 1 << 19).features(texts.tokens).values
    density = _density(features, torn.reason == abstention.UNFAMILIAR)
    chosen = _varied(torn, counts, features, density, min(wanted, len(rows)))
    torn, against = torn.take(chosen), model.rule.rival
    contrast = Contrast(torn.labels[:, 0], np.full(len(chosen), against))
    words = deciding_words(model, texts.take(chosen), contrast)
    return [
        Pick(row, model.labels[best], _why(model, torn, n, density[chosen[n]]) + words[n])
        for n, (row, best) in enumerate(
            zip(distinct[rows[chosen]].tolist(), torn.best.tolist(), strict=True)
        )
    ]


def _counts(model: Model) -> np.ndarray:
    return np.maximum(model.labels.counts, 1.0)


def _torn(model: Model, texts: Texts) -> Torn:
    answers = model.predict(texts)
    probabilities = answers.probabilities
    if model.several:
        doubts = 1 - np.abs(2 * probabilities - 1)
        labels = (doubts / np.sqrt(_counts(model))).argmax(axis=1)[:, None].repeat(2, axis=1)
        doubt, shares = np.take_along_axis(doubts, labels, 1)[:, 0], np.full(labels.shape, 0.5)
    else:
        labels = np.argpartition(-probabilities, (0, 1), axis=1)[:, :2]
        pair = np.take_along_axis(probabilities, labels, 1)
        doubt, shares = 1 - (pair[:, 0] - pair[:, 1]), pair / pair.sum(axis=1, keepdims=True)
    return Torn(answers.best, labels, shares, doubt, answers.reason)


def _density(features: scipy.sparse.csr_array, unfamiliar: np.ndarray) -> np.ndarray:
    """Each unfamiliar text's mean cosine to its nearest unfamiliar ones, and -1 for the others."""
    rows = np.flatnonzero(unfamiliar)[: 2 * _UNFAMILIAR_CANDIDATES]
    cosines, density = (features[rows] @ features[rows].T).toarray(), np.full(len(unfamiliar), -1.0)
    np.fill_diagonal(cosines, 0)
    density[rows] = np.sort(cosines, axis=1)[:, -_NEIGHBOURS:].sum(axis=1) / _NEIGHBOURS
    return density


def _varied(
    torn: Torn, counts: np.ndarray, features: scipy.sparse.csr_array, density: np.ndarray, size: int
) -> np.ndarray:
    """Greedy: a pick lowers the worth of the texts that resemble it, and of its labels."""
    by_ngram, counts = features.T.tocsr(), counts.copy()
    novelty, left, chosen = np.ones(len(density)), np.ones(len(density), bool), []
    for turn in range(min(size, _VARIED)):
        clustered = left & (density > 0) & (turn % _UNFAMILIAR_EVERY == 1)
        worth, allowed = (density, clustered) if clustered.any() else (torn.worth(counts), left)
        chosen.append(pick := np.where(allowed, worth * novelty, -1).argmax())
        left[pick] = False
        np.add.at(counts, torn.labels[pick], torn.shares[pick])
        novelty = np.minimum(novelty, 1 - (features[[pick]] @ by_ngram).toarray()[0]).clip(0)
    rest = np.argsort(np.where(left, -torn.worth(counts) * novelty, 1), kind="stable")
    return np.concatenate([chosen, rest])[:size].astype(int)


def _why(model: Model, torn: Torn, text: int, density: float) -> str:
    if torn.reason[text] == abstention.UNFAMILIAR:
        if density >= _CLUSTERED:
            return "Unlike the training texts, and like other rows here: perhaps a new label."
        return "Unlike the training texts."
    numbers, counts = list(dict.fromkeys(torn.labels[text].tolist())), model.labels.counts
    names = [f"“{model.labels[number]}”" for number in numbers]
    why = f"Unsure between {' and '.join(names)}." if names[1:] else f"Unsure of {names[0]}."
    if torn.doubt[text] < 0.1:
        why = f"Fairly sure of {names[0]}, but no other row is more in doubt."
    rarest = min(numbers, key=counts.__getitem__)
    if counts[rarest] < _RARE * np.median(counts):
        why += f" “{model.labels[rarest]}” has few training rows ({counts[rarest]:,})."
    return why
