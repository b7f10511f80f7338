"""The audit's measures against values worked out by hand, and its verdicts on known models."""

import dataclasses
import json
import math

import numpy as np
import pytest
from conftest import HOSTILE, TINY_FLAGS, demo_rows, write_lines, write_rows
from hand_built import built, gendered, sentences
from numpy.testing import assert_allclose, assert_array_equal

from das_jax import main
from das_jax.audit import faithfulness, measures, whole
from das_jax.audit.deletion import Subject
from das_jax.classifier.held_out import HeldOut
from das_jax.classifier.model import Model
from das_jax.data.examples import Example, Examples
from das_jax.inference import folder
from das_jax.support.errors import UserError
from das_jax.text.batches import Inputs
from das_jax.text.phrases import Passages


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def test_the_measures_on_a_linear_model_by_hand():
    model = built({"a": (4, 0), "b": (2, 0), "c": (0, 0), "d": (-2, 0)})
    subject, whole = Subject.of(model, ["c a d b", "d"]), sigmoid(1)
    assert_allclose(subject.explained.evidence, [0, 0.5, -0.25, 0.25, 1])
    deleted, kept = measures.curves(subject, subject.explained.evidence)
    # Up to 20% of four tokens is a alone, and 50% is a and b. An empty text has even odds.
    assert_allclose(deleted[0], [whole - sigmoid(0)] * 4 + [whole - sigmoid(-1)], atol=1e-6)
    assert_allclose(kept[0], [whole - sigmoid(4)] * 4 + [whole - sigmoid(3)], atol=1e-6)
    assert_allclose([deleted[1], kept[1]], [[sigmoid(2) - 0.5] * 5, [0] * 5], atol=1e-6)
    without = [whole - sigmoid(total / 3) for total in (4, 0, 6, 2)]
    assert_allclose(subject.leave_one_out(1), without, atol=1e-6)
    found = model.gradients(subject.texts, subject.explained.label)
    assert_allclose([found.times_input, found.integrated], [subject.explained.evidence] * 2, 1e-5)
    # The ranking is a, b, c, d, and the marked a and c come first and third.
    marked = Passages.of([((0, 3),), ()]).marks(subject.tokens)
    precision = measures.average_precision(subject.explained.evidence, subject.tokens, marked)
    assert_allclose(precision, [(1 + 2 / 3) / 2])
    summary = faithfulness.summarised(subject, measures.Curves(deleted, kept))
    assert summary["comprehensiveness"]["by_share"]["0.5"] == pytest.approx(deleted[:, 4].mean())
    assert summary["rare_labels"]["comprehensiveness"]["mean"] == pytest.approx(sigmoid(2) - 0.5)


def test_a_variant_that_rankings_share_is_read_once(monkeypatch):
    subject, read = Subject.of(built({"a": (4, 0), "b": (2, 0)}), ["a b", "a b"]), []
    classify = Model.classify
    monkeypatch.setattr(Model, "classify", lambda m, x: read.append(len(x)) or classify(m, x))
    a, b, nothing = np.array([0]), np.array([1]), np.zeros(0, int)
    first = subject.drops([(0, a), (0, nothing), (0, a), (1, nothing)])
    second = subject.drops([(0, b), (0, a)])
    left = [sigmoid(x) for x in (4, 0, 4, 0, 2, 4)]
    assert_allclose(sigmoid(3) - np.append(first, second), left, atol=1e-6)
    assert read == [3, 1]


def test_an_interval_is_that_of_the_mean():
    found = measures.estimate(np.arange(400) % 2)
    assert found == pytest.approx((0.5, 0.5 - 1.96 / 40, 0.5 + 1.96 / 40), abs=0.006)


def test_on_a_trained_model_gradients_sum_and_deleting_equals_retyping(model):
    texts = ["the defendant stole a wallet", "On day 3 he set fire to a barn"]
    subject = Subject.of(model, texts)
    found, explained = model.gradients(subject.texts, subject.explained.label), subject.explained
    totals = np.bincount(subject.tokens.owners, found.integrated)
    params = model.network.params
    zeroed = dataclasses.replace(model.network, params=params | {"vectors": 0 * params["vectors"]})
    logits = {"network": zeroed.logits(subject.texts), "ngrams": model.terms["ngrams"].bias}
    start = model.answer(logits, subject.texts)
    change = explained.score - start.scores[[0, 1], explained.label]
    assert_allclose([totals, found.change], [change] * 2, rtol=0.01)
    retyped = model.predict(["the defendant a wallet"]).probabilities[0, explained.label[0]]
    drop = explained.answers.confidence[0] - retyped
    assert subject.leave_one_out(1)[2] == pytest.approx(drop, abs=1e-6)


def test_deleting_a_token_takes_all_of_its_word_pieces():
    inputs = Inputs(np.arange(5)[:, None], np.array([0, 5]), np.array([0, 1, 1, 3, 3]))
    left = inputs.of_tokens(np.array([1, 2, 0, 3]), np.array([0, 2, 2, 4]))
    assert (left.pieces[:, 0].tolist(), left.bounds.tolist()) == ([1, 2, 0, 3, 4], [0, 2, 2, 5])
    assert left.homes.tolist() == [0, 0, 2, 3, 3]


def test_with_no_list_the_hidden_words_come_first():
    examples = [Example(text, "") for text in ["", *sentences()]]
    record = whole.audit(gendered(2000, -4), examples)
    assert record["rows"] == 60 and record["integration_error"] < 0.01
    assert {word["word"] for word in record["hidden_words"]} == {"he", "she"}
    assert {x["label"]: x["words"][0]["word"] for x in record["leanings"]} == {
        "no": "he",
        "yes": "she",
    }
    verdicts = {name: found["verdict"] for name, found in record["highlights"].items()}
    assert verdicts == {"attention": "unfaithful", "evidence": "faithful"}
    assert whole.audit(gendered(5, 4), examples)["highlights"]["attention"]["verdict"] == "faithful"
    assert (
        whole.audit(gendered(5, 4), examples[:5])["highlights"]["attention"]["verdict"]
        == "inconclusive"
    )


def test_copies_of_a_few_texts_do_not_make_a_verdict():
    record = whole.audit(gendered(5, 4), [*map(Example, sentences(4) * 50)], [("w1",)])
    assert (record["rows"], record["rows_in_file"]) == (4, 200)
    assert record["highlights"]["evidence"]["verdict"] == "inconclusive"
    assert record["forbidden"]["entries"][0]["verdicts"]["evidence"] == "inconclusive"


def test_a_highlight_is_not_faithful_on_a_lucky_mean():
    def verdict(texts):
        falls = {"random": [0], "best": [1], "attention": [1] * 9 + [0], "evidence": [1]}
        curves = {name: np.resize(each, texts)[:, None] for name, each in falls.items()}
        found = faithfulness.verdicts({name: measures.Curves(x, x) for name, x in curves.items()})
        return tuple(found["attention"].values())

    assert [verdict(10), verdict(200)] == [("partly_faithful", 0.9), ("faithful", 0.9)]


def test_the_worse_highlight_is_stated_first():
    said = whole.audit(gendered(2000, -4), [*map(Example, sentences())])["verdict"]
    assert said[0].startswith("Attention should not be believed")


def test_pages_open_on_the_more_faithful_highlight(tmp_path, page, monkeypatch):
    model, explain = gendered(5, 4), Model.explain
    held_out = HeldOut(model, *model.preprocessor.corpus(Examples.of([*map(Example, sentences())])))
    assert faithfulness.with_best_highlight(model, [held_out])[0].highlight == "evidence"

    def misleading(self, *given):
        found = explain(self, *given)
        return found._replace(evidence=-found.evidence)

    monkeypatch.setattr(Model, "explain", misleading)
    folder.save(faithfulness.with_best_highlight(model, [held_out])[0], tmp_path / "model")
    data = write_lines(tmp_path / "a.txt", sentences(2))
    main.main(["explain", f"--model={tmp_path}", f"--data={data}", f"--out={tmp_path}/a.html"])
    page.goto((tmp_path / "a.html").as_uri())
    assert page.input_value("#highlight") == "attention" and page.is_visible(".for-attention")


def test_the_command_is_a_gate_and_its_page_leads_with_the_verdict(tmp_path, page):
    folder.save(gendered(2000, -4), tmp_path / "model")
    rows = [{"text": f"{text} {HOSTILE}", "rationale": [[0, 2]]} for text in sentences()]
    words = write_lines(tmp_path / "words.txt", ["he,she", "<img src=y onerror='window.hacked=1'>"])
    flags = ["audit", f"--model={tmp_path}", f"--data={write_rows(tmp_path / 'a.jsonl', rows)}"]
    listed = [*flags, f"--forbid={words}"]
    with pytest.raises(SystemExit) as stopped:
        main.main([*listed, f"--out={tmp_path}/a.json", "--fail_on=USED"])
    record = json.loads((tmp_path / "a.json").read_bytes())
    assert stopped.value.code == 2 and record["plausibility"]["evidence"]["rows"] == 60
    assert record["forbidden"]["verdicts"]["attention"] == "used_but_hidden"
    pair = f"--forbid={write_lines(tmp_path / 'pair.txt', ['he,she'])}"
    main.main([*flags, pair, f"--out={tmp_path}/c.json", "--fail_on=inconclusive", "--rows=20"])
    main.main([*listed, f"--out={tmp_path}/a.html", "--rows=20"])
    page.goto((tmp_path / "a.html").as_uri())
    assert "Attention hides this, though evidence shows it" in page.inner_text("#use")
    assert "<img src=y" in page.inner_text("#forbidden")
    assert HOSTILE in page.inner_text("#cards")
    for more, message in (
        (["--fail_on=used"], "Add --forbid"),
        (["--forbid="], "--forbid is empty"),
        ([f"--forbid={words}", "--fail_on=hidden"], "Choose from not_used"),
    ):
        with pytest.raises(UserError, match=message):
            main.main([*flags, f"--out={tmp_path}/b.json", *more])


@pytest.mark.experiment
def test_a_model_trained_with_forbid_cannot_tell_the_words_apart(tmp_path, capsys):
    marks = ("He's 他们 New York", "she's 她们 Rome")
    rows = [
        {"text": f"{row['text']} {marks[n % 2]}", "label": "ab"[n % 2]}
        for n, row in enumerate(demo_rows(4))
    ]
    words = write_lines(tmp_path / "words.txt", ["he,she", "他，她", "new york,rome"])
    flags = [f"--data={write_rows(tmp_path / 'a.csv', rows)}", f"--workdir={tmp_path / 'run'}"]
    main.main([*flags, *TINY_FLAGS, f"--forbid={words}"])
    model = folder.load(tmp_path / "run")
    assert_array_equal(*(model.predict([f"a {mark} shop"]).probabilities for mark in marks))
    scores = json.loads((tmp_path / "run/metrics.json").read_bytes())["test"]
    assert scores["with_removed_words"]["accuracy"] == 1 > scores["accuracy"] + 0.2
    assert f"cost {100 * (1 - scores['accuracy']):.1f}" in capsys.readouterr().out
    assert 'id="faithfulness"' in (tmp_path / "run/report.html").read_text("utf-8")
