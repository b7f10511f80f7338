import dataclasses
import types
from unittest import mock

import numpy as np
import pytest
from builders import invented
from conftest import TINY
from numpy.testing import assert_allclose, assert_array_equal

from das_jax import DASClassifier
from das_jax.classifier import gate
from das_jax.classifier.network.term import NetworkTerm

TEXTS = [text for text, _ in invented(60, seed=1)] + ["", "Привет"]


@pytest.fixture(scope="module")
def trained():
    return DASClassifier(TINY).fit(*zip(*invented(3500), strict=True))


@pytest.fixture(scope="module")
def halved(trained):
    """The model with a gate that settles half of the texts, and which ones those are."""
    model = trained.model_
    two = np.sort(model.terms["ngrams"].logits(model.preprocessor(TEXTS)))[:, -2:]
    margins = two[:, 1] - two[:, 0]
    own = gate.Gate(float(np.median(margins)), 1.7, 0.5)
    return dataclasses.replace(model, gate=own), margins >= own.margin


def test_clear_data_gets_a_gate_that_is_stored_and_changes_no_answer(trained, tmp_path):
    model = trained.model_
    assert model.gate.share >= 0.4
    whole = dataclasses.replace(model, gate=None)
    assert_array_equal(model.predict(TEXTS).best, whole.predict(TEXTS).best)
    trained.save(tmp_path / "model")
    loaded = DASClassifier.load(tmp_path / "model")
    assert loaded.model_.gate == model.gate
    assert_array_equal(loaded.predict_proba(TEXTS), trained.predict_proba(TEXTS))


def test_the_network_reads_only_the_texts_that_are_not_settled(halved):
    model, settled = halved
    with mock.patch.object(
        NetworkTerm, "logits", autospec=True, side_effect=NetworkTerm.logits
    ) as x:
        found = model.total(model.logits(model.preprocessor(TEXTS)))
    assert x.call_args.args[1].texts == [*np.array(TEXTS)[~settled]]
    own = dataclasses.replace(model, gate=None).logits(model.preprocessor(TEXTS))
    assert_allclose(found[~settled], model.total(own)[~settled], atol=1e-5)
    bias = model.total({name: term.bias for name, term in model.terms.items()})
    early = bias + 1.7 * model.scales["ngrams"] * (own["ngrams"] - model.terms["ngrams"].bias)
    assert_allclose(found[settled], early[settled], atol=1e-5)
    assert_allclose(found, model.total(model.gate.applied(own, model.terms)), atol=1e-5)


@pytest.mark.parametrize(("label", "against"), [(-1, -1), (2, -1), (1, 3)])
def test_every_call_sees_the_same_score_on_both_sides_of_the_gate(halved, label, against):
    model = halved[0]
    alone = np.concatenate([model.predict([text]).probabilities for text in TEXTS])
    found = model.explain(TEXTS, label, against)
    assert_allclose(model.predict(TEXTS).probabilities, alone, atol=1e-5)
    assert_allclose(found.answers.probabilities, alone, atol=1e-5)
    owners = found.tokens.owners
    assert_allclose(found.bias + np.bincount(owners, found.evidence), found.score, atol=1e-4)
    assert_allclose(np.bincount(owners, found.attention), found.tokens.lengths > 0, atol=1e-5)
    assert label < 0 or np.ptp(found.bias) == 0


def test_gradients_follow_the_gate(halved):
    model, settled = halved
    found, texts = model.explain(TEXTS), model.preprocessor(TEXTS)
    gradients, own = model.gradients(texts, found.label), settled[texts.tokens.owners]
    assert_allclose(gradients.integrated[own], found.evidence[own], atol=1e-5)
    assert_allclose(gradients.change[settled], (found.score - found.bias)[settled], atol=1e-4)
    whole = dataclasses.replace(model, gate=None).gradients(texts, found.label)
    assert_allclose(gradients.integrated[~own], whole.integrated[~own], atol=1e-4)


def fitted(ngrams, network, target=0.95):
    terms = dict.fromkeys(("ngrams", "network"), types.SimpleNamespace(bias=np.zeros(5)))
    return gate.fit({"ngrams": ngrams, "network": network}, terms, dict.fromkeys(terms, 1), target)


def test_a_gate_is_fitted_only_where_the_other_terms_add_nothing():
    ngrams, other = np.random.default_rng(0).normal(0, 4, (2, 1000, 5))
    found = fitted(ngrams, 2 * ngrams)
    assert found.gain == pytest.approx(3, rel=0.02) and found.share >= 0.8
    assert fitted(ngrams, 2 * ngrams, target=0.999).share < found.share
    assert fitted(ngrams, 2 * other) is None
    assert fitted(ngrams / 20, ngrams / 10) is None  # It agrees, but no answer is sure.
    assert fitted(ngrams[:100], 2 * ngrams[:100]) is None  # Too few rows to tell.
