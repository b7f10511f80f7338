import json
import math
import shutil

import numpy as np
import pytest
from builders import awkward_texts
from conftest import ROOT, demo_rows
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import precision_recall_fscore_support

from das_jax.classifier import calibration, metrics, results
from das_jax.classifier.output import SingleLabel
from das_jax.inference import folder
from das_jax.support import parallel
from das_jax.support.errors import UserError

TEXTS = [row["text"] for row in demo_rows(25)]
texts = st.lists(awkward_texts | st.sampled_from(TEXTS), max_size=2).map("".join)


@given(st.lists(texts, min_size=1, max_size=3), st.integers(-1, 6), st.integers(-1, 6))
def test_evidence_sums_to_the_score(model, batch, label, against):
    found = model.explain(batch, label, against)
    probabilities, rows = model.predict(batch).probabilities, np.arange(len(batch))
    totals = np.bincount(found.tokens.owners, found.evidence, len(batch))
    assert_allclose(found.bias + totals, found.score, atol=2e-5)
    assert (found.label == (probabilities.argmax(1) if label < 0 else label)).all()
    logs = np.log(probabilities)
    rival = logs.mean(axis=1) if against < 0 else logs[:, against]
    assert_allclose(found.score, logs[rows, found.label] - rival, atol=1e-4)
    if label >= 0:
        assert_allclose(found.bias, model.explain([""], label, against).score[0], atol=1e-5)


def test_the_evidence_is_on_the_words_that_tell(model):
    text = "On day 3 of month 5, near a school, the defendant poured petrol and lit it."
    (record,) = results.explanations(model, model.explain([text]))
    best = max(record["tokens"], key=lambda token: token.evidence)
    assert record["prediction"] == "arson 放火"
    assert text[best.start : best.end] in ("poured", "petrol", "lit", "it")
    assert sum(token.attention for token in record["tokens"]) == pytest.approx(1, abs=1e-5)


def test_answers_do_not_depend_on_the_batch(model, monkeypatch):
    batch = [*TEXTS, "", TEXTS[0] * 40]
    alone = np.concatenate([model.predict([text]).probabilities for text in batch])
    assert_allclose(model.predict(batch).probabilities, alone, atol=1e-5)
    monkeypatch.setattr(parallel, "_RUN_ITEMS", 3)
    assert_allclose(results.predict_all(model, batch).probabilities, alone, atol=1e-5)


def test_chunks_are_read_only_a_little_ahead(monkeypatch):
    monkeypatch.setattr(parallel, "_RUN_ITEMS", 10)
    source = iter(range(10_000))
    assert next(parallel.in_chunks(sum, source, lambda _: 1)) == 45
    assert next(source) <= 40


def test_a_text_with_no_known_token_abstains(model):
    answers = model.predict(["", " \n", "Привет, мир.", "...", "魑魅魍魉", TEXTS[1]])
    assert answers.abstain.tolist() == [True] * 5 + [False]


def test_scales_recover_a_known_temperature():
    rng = np.random.default_rng(0)
    logits, noise = rng.normal(size=(2, 5000, 5)) * 2
    gold = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    found = calibration.fit_scales(SingleLabel(), {"a": logits * 4, "b": noise}, gold, [1, 1])
    assert found["a"] == pytest.approx(0.25, abs=0.01) and found["b"] < 0.1


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 6)), min_size=1))
def test_macro_scores_agree_with_scikit_learn(pairs):
    gold, predicted = zip(*pairs, strict=True)
    ours = metrics.classification_scores(gold, predicted, {})
    theirs = precision_recall_fscore_support(
        gold, predicted, labels=sorted(set(gold)), average="macro", zero_division=0
    )
    assert_allclose([ours[f"macro_{name}"] for name in ("precision", "recall", "f1")], theirs[:3])


def test_tail_and_calibration_error_by_hand():
    counts = {"e": 9, "d": 2, "c": 2, "b": 1, "a": 9}  # The tail is b, and c before d by name.
    scores = metrics.classification_scores(list("ccdz"), list("cadc"), counts)
    assert (scores["tail_f1"], scores["tail_rows"], scores["unseen_labels"]) == (0.5, 2, ["z"])
    assert metrics.classification_scores(["a"], ["a"], counts)["tail_f1"] is None
    error = metrics.calibration_error(np.array([0.9, 0.9, 0.5, 0.5]), np.array([1, 0, 1, 1]))
    assert math.isclose(error, (0.4 + 0.5) / 2)


@pytest.mark.parametrize(
    "name", ["model.json", "settings.json", "terms.json", "weights.safetensors"]
)
def test_a_damaged_file_is_named(trained, tmp_path, name):
    copy = shutil.copytree(trained / "model", tmp_path / "model")
    (copy / name).write_bytes((copy / name).read_bytes()[:-9])
    with pytest.raises(UserError, match=f"{name} is missing or damaged"):
        folder.load(copy)
    (copy / name).unlink()
    with pytest.raises(UserError, match=name):
        folder.load(copy)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match=r"format 99.*Upgrade"):
        folder.load(tmp_path)


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/stored/format-*/")), ids=lambda p: p.name)
def test_models_of_earlier_releases_give_their_answers(path):
    expected = json.loads((path / "expected.json").read_text("utf-8"))
    model = folder.load(path)
    found = model.explain(expected["texts"])
    assert_allclose(found.answers.probabilities, expected["probabilities"], atol=1e-4)
    assert_allclose(found.evidence, expected["evidence"], atol=1e-3)
    totals = np.bincount(found.tokens.owners, found.evidence, len(found.score))
    assert_allclose(found.bias + totals, found.score, atol=2e-5)
    assert found.answers.abstain.tolist() == expected["abstain"]
    assert model.labels.names == expected["labels"]
    if model.several:
        assert list(map(list, found.answers.best)) == expected["sets"]
        assert_allclose(found.answers.confidence, expected["confidence"], atol=1e-4)


def test_every_format_has_a_stored_model():
    manifests = ROOT.glob("tests/stored/*/model/model.json")
    versions = {json.loads(path.read_bytes())["format_version"] for path in manifests}
    assert versions == set(range(1, folder.FORMAT_VERSION + 1))
