"""The audit's measures against values worked out by hand, and its verdicts on known models."""

import dataclasses
import json
import math
import re

import numpy as np
import pytest
from conftest import HOSTILE, TINY_FLAGS, demo_rows, write_lines, write_rows
from ml_collections import FrozenConfigDict
from numpy.testing import assert_allclose, assert_array_equal

from das_jax import config as configs
from das_jax import main
from das_jax.audit import faithfulness, forbidden, measures, whole
from das_jax.audit.deletion import Subject
from das_jax.classifier.held_out import HeldOut
from das_jax.classifier.labels import Labels
from das_jax.classifier.model import Model
from das_jax.classifier.network.term import NetworkTerm
from das_jax.data.examples import Example, Examples
from das_jax.inference import folder
from das_jax.support.errors import UserError
from das_jax.text.batches import Inputs
from das_jax.text.impermissible import Impermissible
from das_jax.text.phrases import Passages
from das_jax.text.preprocessing import Preprocessor
from das_jax.text.vocabulary import Vocabulary, piece_hash

FILLERS = [f"w{number}" for number in range(12)]


def built(words, pooling="plain"):
    """Each word has a value and an attention score. The log-odds of yes are the pooled value."""
    fields = {"encoder": "embedding", "pooling": pooling, "width": 2}
    config = FrozenConfigDict(configs.resolve(configs.load({"model": fields}), 1).model)
    params = {
        "vectors": np.float32([(0, 0), *words.values()]),
        "pooling": {"queries": np.float32([[0, 1]])},
        "head": {"project": {"kernel": np.float32([[-0.5, 0.5], [0, 0]])}, "bias": np.zeros(2)},
    }
    terms = {
        "network": NetworkTerm(
            config, 2, Vocabulary([*map(piece_hash, words)], False), None, params
        )
    }
    return Model(Labels(["no", "yes"], [1, 9]), Preprocessor(), terms, {"network": 1})


def gendered(value, score):
    others = {word: (0.01 * (-1) ** n, 0) for n, word in enumerate(FILLERS)}
    return built({"he": (-value, score), "she": (value, score), **others}, "att")


def sentences(count=60):
    rng = np.random.default_rng(0)
    rows = ([("He", "she")[n % 2], *rng.choice(FILLERS, 7)] for n in range(count))
    return [" ".join(rng.permutation(row)) for row in rows]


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


@pytest.mark.parametrize(
    ("value", "score", "rows", "attention", "evidence"),
    [
        (5, 4, 60, "used_and_shown", "used_and_shown"),
        (2000, -4, 60, "used_but_hidden", "used_and_shown"),
        (0, 0, 60, "not_used", "not_used"),
        (5, 4, 9, "inconclusive", "inconclusive"),
    ],
)
def test_verdicts_on_listed_words(value, score, rows, attention, evidence):
    found = forbidden.check(gendered(value, score), sentences(rows), [("he", "SHE"), ("hers",)])
    assert found["verdicts"] == {"attention": attention, "evidence": evidence}
    assert (found["rows"], found["absent"]) == (rows, ["hers"])
    assert found["shares"]["attention"] == pytest.approx(1 / (1 + 7 * math.exp(-score)), rel=1e-4)
    assert found["swapped"]["changed_answers"] == bool(value)


def test_harmless_words_pass_and_cannot_cover_for_a_rare_one_that_decides():
    model, texts = gendered(2000, -4), sentences(12)
    assert forbidden.check(model, sentences(), [("w1",)])["verdicts"]["attention"] == "not_used"
    many = texts + [f"w1 w2 w3 w{n % 12}" for n in range(900)]
    found = forbidden.check(model, many, [("w1",), ("he", "she")])
    assert found["swapped"]["mean"] < 0.02 and found["verdicts"]["attention"] == "used_but_hidden"


def test_swaps_go_both_ways_at_once_and_inside_chinese_words():
    texts = ["Mr. Li said she met his son", "她们说他来了"]
    trial = forbidden.Trial(
        gendered(1, 0), texts, [("他", "她"), ("she", "he"), ("mr.", "ms."), ("li",)]
    )
    partners = [trial.partners[n] for n in trial.which]
    swapped = forbidden.replaced(trial.texts, np.arange(2), trial.passages, partners)
    assert sorted(e.text for e in swapped) == ["ms. Li said he met his son", "他们说她来了"]


def test_a_mask_moves_with_the_words_that_are_swapped():
    example = Example("he met Mr Li and she left", mask=((0, 2), (7, 12), (18, 25)))
    passages = Passages.of([((0, 2), (17, 20))])
    (swapped,) = forbidden.replaced([example], np.arange(1), passages, ["she", "he"])
    assert [swapped.text[slice(*span)] for span in swapped.mask] == ["she", "Mr Li", "he left"]


def test_a_model_that_never_sees_the_masked_words_is_cleared_of_using_them():
    blind = Preprocessor(impermissible=Impermissible(needs_masks=True, removed=True))
    model = dataclasses.replace(gendered(5, 4), preprocessor=blind)
    examples = [Example(t, mask=(re.search("He|she", t).span(),)) for t in sentences()]
    assert whole.audit(model, examples, [("he", "she")])["forbidden"]["swapped"]["high"] == 0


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
    main.main([*listed, f"--out={tmp_path}/a.html", "--fail_on=inconclusive", "--rows=20"])
    page.goto((tmp_path / "a.html").as_uri())
    assert "attention hides it, though evidence shows it" in page.inner_text("#verdict strong")
    assert HOSTILE in page.inner_text("#cards")
    for more, message in (
        (["--fail_on=used"], "Add --forbid"),
        (["--forbid="], "--forbid is empty"),
        ([f"--forbid={words}", "--fail_on=hidden"], "Choose from inconclusive"),
    ):
        with pytest.raises(UserError, match=message):
            main.main([*flags, f"--out={tmp_path}/b.json", *more])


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
