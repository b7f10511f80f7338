"""Labelled rows whose label is probably wrong, each judged by a model that did not train on it."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from das_jax import config as configs
from das_jax.classifier import label_sets
from das_jax.classifier.model import Model
from das_jax.classifier.ngrams.term import NgramTerm
from das_jax.classifier.prepare import Prepared, prepare
from das_jax.classifier.term import NOTHING, Contrast
from das_jax.data import splits
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Examples, members
from das_jax.review import noise
from das_jax.review.picks import Pick, deciding_words
from das_jax.support import parallel
from das_jax.text.preprocessing import Tokenized

PROBABLY = 0.5
_FOLDS = 5
_UNLEARNED = 0.72  # To the power of a label's rows: the chance that a judge cannot know its texts.
_FITTED_VALUES = 2_000_000  # Rows times labels. With more, a sample fits the noise.


class Judge(NamedTuple):
    """A model, and the rows that are left to it."""

    model: Model
    rows: np.ndarray
    gold: np.ndarray  # In this model's numbers.
    texts: Tokenized


class Doubts(NamedTuple):
    """What the judges found, by row."""

    wrong: np.ndarray  # The probability that the given label is; -1 if no model could judge it.
    judges: list[tuple[Judge, noise.Noise]]
    judged_by: np.ndarray

    def picks(self, rows: np.ndarray) -> list[Pick]:
        """Says of each of these rows what its judge would answer, and why."""
        found: dict[int, Pick] = {}
        for number, (judge, fitted) in enumerate(self.judges):
            if len(
                own := np.flatnonzero(np.isin(judge.rows, rows[self.judged_by[rows] == number]))
            ):
                part = Judge(judge.model, judge.rows[own], judge.gold[own], judge.texts.take(own))
                found |= {pick.row: pick for pick in _picks(part, fitted)}
        return [found[row] for row in rows.tolist()]


def find_doubts(
    model: Model, examples: Examples, unseen: np.ndarray | None, seed: int = 0
) -> Doubts:
    """The model judges the rows that are `unseen` by it, and cross-fitted models the others.

    If it is not known which those are, both judge every row, and the greater doubt counts.
    """
    known = examples.by_label(lambda x: all(model.labels.number(y) >= 0 for y in members(x))) > 0
    own = known if unseen is None else known & unseen
    visible, texts = model.preprocessor.corpus(examples)
    rows = np.flatnonzero(own)
    itself = [Judge(model, rows, model.labels.numbers_of(examples[rows]), texts.take(rows))]
    crossed = list(_cross_fitted(visible, ~own | (unseen is None), seed))
    found = Doubts(np.full(len(examples), -1.0), [], np.full(len(examples), -1))
    for judges in filter(None, (itself * bool(len(rows)), crossed)):
        fitted = _fit_noise(judges, examples.several)
        for judge in judges:
            work = functools.partial(_wrong, judge, fitted)
            wrong = np.concatenate(list(judge.texts.in_parts(work, 8 * len(judge.model.labels))))
            greater = wrong > found.wrong[judge.rows]
            found.wrong[judge.rows[greater]] = wrong[greater]
            found.judged_by[judge.rows[greater]] = len(found.judges)
            found.judges.append((judge, fitted))
    return found


def ngram_data(examples: Examples, seed: int = 0) -> Prepared:
    """Prepares rows for `ngram_model`."""
    config = configs.load({"seed": seed, "fast": True})
    return prepare(Corpus("the labelled rows", examples, examples[:0], examples[:0]), config)


def ngram_model(data: Prepared) -> Model:
    """Fits the n-gram term alone, which is cheap enough to do once for each fold."""
    term = NgramTerm.fit(data)
    scales = {"ngrams": term.prior_scale(len(data.examples))}
    return Model(data.labels, data.preprocessor, {"ngrams": term}, scales, rule=data.rule)


def _cross_fitted(examples: Examples, wanted: np.ndarray, seed: int) -> Iterator[Judge]:
    if not wanted.any() or len(examples.counts()) < 2 or len(np.unique(examples.groups)) < _FOLDS:
        return
    data, folds = ngram_data(examples, seed), splits.folds(examples, _FOLDS, seed)
    for fold in parallel.shown(np.unique(folds[wanted]), "Cross-fitting", "models"):
        model = ngram_model(data.without(np.flatnonzero(folds == fold)))
        rows = np.flatnonzero(wanted & (folds == fold))
        yield Judge(model, rows, data.labels.numbers_of(examples[rows]), data.train.take(rows))


def signs(model: Model, texts: Tokenized) -> np.ndarray:
    """What speaks for each label [texts, labels, 4]: its logit, profile and share, and a constant.

    The terms favour rare labels on purpose, and their logits say little about labels that are far
    from the text. The label's share and the text's cosine to its profile make up for that.
    """
    logits, term = model.total(model.logits(texts)), model.terms.get("ngrams")
    cosines = np.zeros_like(logits)
    if isinstance(term, NgramTerm) and term.profiles is not None:
        cosines = (texts.cached(term.features).values @ term.profiles.T).toarray()
        cosines = cosines[:, : len(model.labels)]  # A last profile may be of texts with no label.
    shares = np.log1p(model.labels.counts) - np.log1p(model.labels.counts).mean()
    return np.stack(np.broadcast_arrays(logits, np.sqrt(cosines), shares, 1.0), axis=-1)


def _given(judge: Judge, rows: slice | np.ndarray) -> np.ndarray:
    return label_sets.indicator(judge.gold[rows], len(judge.model.labels)).toarray()


def _fit_noise(judges: Sequence[Judge], several: bool) -> noise.Noise:
    def of_part(model: Model, _: slice, texts: Tokenized) -> np.ndarray:
        return signs(model, texts)

    most = _FITTED_VALUES // (len(judges) * len(judges[0].model.labels))
    drawn = [(x, np.random.default_rng(0).permutation(len(x.rows))[:most]) for x in judges]
    found = [
        part
        for judge, rows in drawn
        for part in judge.texts.take(rows).in_parts(functools.partial(of_part, judge.model))
    ]
    given = np.concatenate([_given(judge, rows) for judge, rows in drawn])
    return noise.fit(np.concatenate(found), given, several)


def _wrong(judge: Judge, fitted: noise.Noise, rows: slice, texts: Tokenized) -> np.ndarray:
    given = _given(judge, rows)
    true = fitted.posterior(signs(judge.model, texts), given).with_given
    return _doubt(judge.model, true, given).max(axis=1)


def _doubt(model: Model, true: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The doubt in each decision [rows, labels]. It is less where a label is too rare to learn."""
    unlearned = given * _UNLEARNED ** np.maximum(model.labels.counts, 1)
    return np.abs(true - given) * (1 - (unlearned if model.several else unlearned.sum(1)[:, None]))


def _picks(judge: Judge, fitted: noise.Noise) -> Iterator[Pick]:
    model, several = judge.model, judge.model.several

    def work(rows: slice, texts: Tokenized) -> list[Pick]:
        given = _given(judge, rows)
        from_text, true, _ = fitted.posterior(signs(model, texts), given)
        gaps, numbers = _doubt(model, true, given), np.arange(len(given))
        if several:
            best, label = label_sets.marked_in(from_text > 0.5), gaps.argmax(axis=1)
            contrast = Contrast(label, np.full_like(label, NOTHING))
        else:
            best, label = from_text.argmax(axis=1), np.where(given, -1, from_text).argmax(axis=1)
            contrast = Contrast(label, given.argmax(axis=1))
        is_given, words = given[numbers, label], deciding_words(model, texts, contrast)
        picks = []
        for n, (row, answer) in enumerate(
            zip(judge.rows[rows].tolist(), best.tolist(), strict=True)
        ):
            name = model.labels[int(label[n])]
            why = "Probably mislabelled" if gaps[n].max() > PROBABLY else "Worth a check"
            if is_given[n]:
                why += f": little in the text speaks for “{name}”."
            else:
                why += f": “{name}” may {'be missing' if several else 'fit better'}.{words[n]}"
            picks.append(Pick(row, model.labels[answer], why))
        return picks

    return (pick for part in judge.texts.in_parts(work, 8 * len(model.labels)) for pick in part)
