"""A term from outside the package takes part in everything, through one table entry."""

import dataclasses

import numpy as np
import pytest
from conftest import TINY, demo_rows
from numpy.testing import assert_allclose, assert_array_equal

from das_jax import DASClassifier
from das_jax.audit import whole
from das_jax.classifier.term import Split, Term
from das_jax.classifier.terms import TERMS
from das_jax.data.examples import Example
from das_jax.support.errors import UserError


@dataclasses.dataclass
class WordLengths(Term):
    """Naive Bayes on how many characters each token has."""

    weights: np.ndarray  # [lengths, labels]
    bias: np.ndarray

    @classmethod
    def fit(cls, data):
        tokens, counts = data.train.tokens, np.ones((20, len(data.labels)))
        np.add.at(counts, (cls.lengths(tokens), data.gold[tokens.owners]), 1)
        return cls(np.log(counts / counts.sum(axis=0)), np.log(data.labels.counts))

    @staticmethod
    def lengths(tokens):
        return np.minimum(tokens.ends - tokens.starts, 19)

    def logits(self, texts):
        logits = np.tile(self.bias, (len(texts), 1))
        np.add.at(logits, texts.tokens.owners, self.weights[self.lengths(texts.tokens)])
        return logits

    def split(self, texts, contrast):
        by_token = contrast._make(each[texts.tokens.owners] for each in contrast)
        return Split(self.logits(texts), by_token.of(self.weights[self.lengths(texts.tokens)]))

    def store(self):
        return None, dataclasses.asdict(self)

    @classmethod
    def restore(cls, settings, arrays):
        return cls(**arrays)


def test_a_new_term_trains_is_stored_explains_and_is_audited(tmp_path, monkeypatch):
    monkeypatch.setitem(TERMS, "lengths", WordLengths)
    texts, labels = zip(*(row.values() for row in demo_rows(2)), strict=True)
    fitted = DASClassifier(TINY).fit(texts, labels)
    fitted.save(tmp_path / "model")
    loaded = DASClassifier.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(texts), fitted.predict_proba(texts))

    model, others = loaded.model_, dict(loaded.model_.terms)
    found, _ = model.explain(texts), others.pop("lengths")
    without = dataclasses.replace(model, terms=others)
    assert np.abs(found.evidence - without.explain(texts, found.label).evidence).max() > 0.1
    assert_allclose(
        found.bias + np.bincount(found.tokens.owners, found.evidence), found.score, 1e-5
    )
    assert_allclose(found.answers.probabilities, loaded.predict_proba(texts), atol=1e-6)
    record = whole.audit(model, list(map(Example, texts[::8])))
    assert record["highlights"]["evidence"]["verdict"] == "faithful"
    assert record["integration_error"] < 0.01

    monkeypatch.delitem(TERMS, "lengths")
    with pytest.raises(UserError, match="has the term 'lengths'"):
        DASClassifier.load(tmp_path / "model")


def test_a_new_term_beside_the_ngrams_alone_leaves_them_to_judge_what_is_familiar(monkeypatch):
    monkeypatch.setitem(TERMS, "lengths", WordLengths)
    texts, labels = zip(*(row.values() for row in demo_rows()), strict=True)
    fitted = DASClassifier({"fast": True}).fit(texts, labels)
    assert list(fitted.model_.terms) == ["ngrams", "lengths"]
    assert np.mean(fitted.reasons(texts) == "") > 0.9
    assert fitted.reasons(["Привет, мир."]).tolist() == ["unfamiliar"]


def test_the_predicted_label_is_explained_when_the_cheaper_terms_guess_another(model):
    texts = [row["text"] for row in demo_rows(20)]
    ngrams = dataclasses.replace(model.terms["ngrams"], bias=np.eye(7)[0] * 1e3)
    scales = {"network": 1, "ngrams": 1e-6}
    misled = dataclasses.replace(model, terms=model.terms | {"ngrams": ngrams}, scales=scales)
    best = misled.predict(texts).best
    assert (best != 0).mean() > 0.5
    for found, asked in zip(
        misled.explain(texts)[2:], misled.explain(texts, best)[2:], strict=True
    ):
        assert_allclose(found, asked, atol=1e-5)
