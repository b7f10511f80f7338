"""Several labels a text, from the loss to every interface."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from builders import TOPICS, build, tickets
from conftest import TINY, TINY_BERT, load, read_jsonl, read_table, write_lines, write_rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import metrics as sklearn_metrics
from starlette.testclient import TestClient

from das_jax import DASClassifier, keywords, server
from das_jax import config as configs
from das_jax.audit import whole
from das_jax.classifier import held_out, label_sets, metrics, results, set_calibration
from das_jax.classifier.fit import fit
from das_jax.classifier.network.task import make_loss
from das_jax.classifier.ngrams import descent, svm
from das_jax.classifier.output import SeveralLabels, SingleLabel
from das_jax.classifier.prepare import prepare
from das_jax.cli import evaluate, predict, train
from das_jax.data.corpus import make_corpus
from das_jax.data.examples import Example, Examples
from das_jax.inference import folder
from das_jax.keywords import Keyword, signal
from das_jax.support.errors import UserError
from das_jax.text.tokens import Tokenizer

NEW = tickets(150, seed=1)
TEXTS = [text for text, _ in NEW]
RARE = "broken, or missing"


def as_examples(pairs):
    return Examples.of([Example(text, tuple(labels)) for text, labels in pairs])


def as_rows(pairs):
    return [{"text": text, "label": labels} for text, labels in pairs]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root, rows = tmp_path_factory.mktemp("several"), as_rows(tickets(900))
    rows[0] = {"text": "invoice refund payment parcel courier warehouse", "label": ["billing"]}
    fields = {"data.path": write_rows(root / "rows.jsonl", rows), "data.keep_examples": True}
    return train.train(configs.load(TINY | fields | {"optim.epochs": 4}), root / "run")


@pytest.fixture(scope="module")
def model(run):
    return folder.load(run)


def test_a_run_scores_whole_sets_and_doubts_a_missing_label(run):
    scores = load(run, "metrics.json")["test"]
    assert scores["micro_f1"] > 0.97 and scores["accuracy"] > 0.93
    low, high = scores["intervals"]["micro_f1"]
    assert low <= scores["micro_f1"] <= high and set(scores["per_label"]) == set(TOPICS)
    assert "invoice refund payment parcel courier" in (run / "report.html").read_text("utf-8")


def test_each_label_is_explained_by_its_own_words_and_sums_to_its_score(model):
    records, answers = results.explain(model, TEXTS), model.predict(TEXTS)
    assert {len(record["prediction"]) for record in records} >= {0, 1, 2, 3}
    for row, (text, record) in enumerate(zip(TEXTS, records, strict=True)):
        predicted = [each for each in record["labels"] if each["predicted"]]
        assert [each["label"] for each in predicted] == record["prediction"]
        assert record["labels"][0]["label"] == record["explained"]
        assert record["similar"][0]["label"].__class__ is tuple
        for each in record["labels"]:
            evidence = [token.evidence for token in each["tokens"]]
            assert each["bias"] + sum(evidence) == pytest.approx(each["score"], abs=1e-4)
            own = answers.probabilities[row, model.labels.number(each["label"])]
            assert expit(each["score"]) == pytest.approx(own, abs=1e-5)
            assert each["predicted"] == (own >= each["threshold"])
            strongest = each["tokens"][np.argmax(evidence)]
            if each["predicted"]:
                assert text[strongest.start : strongest.end] in TOPICS[each["label"]]
    biases = {(each["label"], each["bias"]) for record in records for each in record["labels"]}
    assert len(biases) == len(TOPICS)
    (asked,) = results.explain(model, TEXTS[:1], model.labels.number(RARE))
    assert [each["label"] for each in asked["labels"]] == [RARE]


def test_a_row_that_abstains_names_its_labels_in_doubt(model):
    thresholds = model.rule.thresholds
    logits = np.array([[9, -9, 0.3, -9], [9, -9, 9, -9], [-9, -9, -9, -9]])
    rule = SeveralLabels(False, np.zeros(4), thresholds)
    answers = rule.answer(logits)._replace(reason=np.array([1, 0, 2]))
    unsure, answered, unfamiliar = results.predictions(
        dataclasses.replace(model, rule=rule), answers
    )
    assert unsure["in_doubt"] == ["delivery"] and unsure["prediction"] == ["billing", "delivery"]
    assert unsure["probability"] == pytest.approx(expit(0.3), abs=1e-3)
    assert unsure["label_probabilities"]["delivery"] == pytest.approx(expit(0.3))
    assert answered["in_doubt"] == unfamiliar["in_doubt"] == unfamiliar["prediction"] == []
    assert SeveralLabels(True).answer(np.array([[-3.0, -2]])).best.tolist() == [(1,)]
    assert model.predict(["", "Привет мир"]).reason.tolist() == [3, 2]


def test_answers_go_through_a_spreadsheet_and_back(run, tmp_path):
    def given(path):
        return configs.load({"data.path": path})

    data = write_rows(tmp_path / "new.jsonl", as_rows(NEW))
    for name in "answers.jsonl", "answers.csv":
        predict.predict(given(data), str(run), tmp_path / name)
    rows, cells = read_jsonl(tmp_path / "answers.jsonl"), read_table(tmp_path / "answers.csv")
    for name in "label", "prediction":
        assert [row[name] for row in cells] == [";".join(row[name]) for row in rows]
    predict.predict(given(tmp_path / "answers.csv"), str(run), tmp_path / "again.jsonl")
    again = read_jsonl(tmp_path / "again.jsonl")
    assert [row["label"] or [] for row in again] == [labels for _, labels in NEW]

    right = np.mean([sorted(row["prediction"]) == row["label"] for row in rows])
    evaluate.evaluate(given(tmp_path / "answers.csv"), str(run), tmp_path / "scores.json")
    scores = load(tmp_path, "scores.json")
    assert (scores["rows"], scores["accuracy"]) == (len(NEW), right)

    odd = as_rows([(TEXTS[0], ["new", "newer"]), (TEXTS[1], ["billing"])])
    for rows, unseen in (odd, ["new", "newer"]), (as_rows([(TEXTS[0], [])]), []):
        data = write_rows(tmp_path / "odd.jsonl", rows)
        evaluate.evaluate(given(data), str(run), tmp_path / "scores.json")
        assert load(tmp_path, "scores.json")["unseen_labels"] == unseen


def test_the_server_answers_as_it_describes(model):
    client, body = TestClient(server.make_app(model)), {"texts": ["parcel invoice " + TEXTS[0], ""]}
    found = server.Explanations(**client.post("/explain", json=body).json()).results[0]
    assert {each.label for each in found.labels} >= {*found.prediction} >= {"billing", "delivery"}
    answers = server.Predictions(**client.post("/predict", json=body).json()).results
    assert [answers[0].prediction, answers[1].reason] == [found.prediction, "empty"]


def test_the_audit_finds_a_word_that_only_a_second_label_uses(model):
    texts = [Example(f"invoice refund payment {text}") for text in TEXTS]
    record = whole.audit(model, texts, [("dented",), ("zebra",)], rows=40)
    assert record["highlights"]["evidence"]["verdict"] == "faithful"
    used, unused = (entry["verdicts"]["evidence"] for entry in record["forbidden"]["entries"])
    assert (used, unused) == ("used_and_shown", "not_used")
    assert record["integration_error"] < 0.01
    leanings = {each["label"]: each["words"] for each in record["leanings"]}
    assert leanings["login"][0]["word"] in TOPICS["login"]


@pytest.mark.experiment
def test_the_estimator_answers_in_the_form_that_it_was_given(tmp_path):
    texts, sets = zip(*tickets(200, least=1), strict=True)
    lists = DASClassifier(TINY).fit(texts, sets)
    answers = lists.predict([*TEXTS[:20], "nothing"])
    assert all(answers) and lists.score(texts, sets) > 0.95
    assert lists.explain(TEXTS[:1])[0]["labels"][0]["tokens"][0]["start"] == 0

    names = ["unused", *reversed(TOPICS)]
    table = pd.DataFrame([[int(name in own) for name in names] for own in sets], columns=names)
    DASClassifier(TINY).fit(texts, table).save(tmp_path / "model")
    loaded = DASClassifier.load(tmp_path / "model")
    assert loaded.classes_.tolist() == names and loaded.score(texts, table) > 0.95
    expected = [[int(name in own) for name in names] for own in answers[:20]]
    assert_array_equal(loaded.predict(TEXTS[:20]), expected)
    probabilities = loaded.predict_proba(TEXTS)
    assert_allclose(probabilities[:, 1], lists.predict_proba(TEXTS)[:, 1], atol=1e-6)
    assert not probabilities[:, 0].any()

    sparse = DASClassifier(TINY).fit(texts, scipy.sparse.csr_array(table.to_numpy()))
    assert (sparse.predict(texts).toarray() == table.to_numpy()).mean() > 0.98
    with pytest.raises(UserError, match="holds more than 0 and 1"):
        DASClassifier(TINY).fit(texts, 2 * table.to_numpy())


def test_no_row_is_scored_by_a_rule_that_it_fitted(monkeypatch):
    fitted_on, usual = {}, set_calibration.fit

    def recorded(rule, logits, gold, *rest):
        scales, rule = usual(rule, logits, gold, *rest)
        fitted_on[rule] = len(gold)
        return scales, rule

    monkeypatch.setattr(set_calibration, "fit", recorded)
    corpus = make_corpus("", {"train": as_examples(tickets(200)), "valid": as_examples(NEW)}, 0)
    fitted = fit(corpus, prepare(corpus, configs.load(TINY)))
    rows = sum(len(part.examples) for part in fitted.held_out)
    assert fitted_on[fitted.model.rule] == rows and len(fitted.held_out) == held_out._RULE_FOLDS
    assert all(fitted_on[x.model.rule] == rows - len(x.examples) for x in fitted.held_out)


@pytest.mark.parametrize("hard_pairs", [3000, 10**6])
def test_calibration_finds_the_true_probabilities(monkeypatch, hard_pairs):
    monkeypatch.setattr(set_calibration, "_HARD_PAIRS", hard_pairs)
    rng, counts = np.random.default_rng(0), np.array([900, 300, 100, 30, 30, 1])
    logits = rng.normal(size=(4000, 6)) * [2, 1, 1, 1, 0.3, 0.1]
    truth = expit(3 * logits + 1.2 * np.log(counts / 4000))
    gold = label_sets.marked_in(rng.random(truth.shape) < truth)
    terms = {"real": logits, "noise": rng.normal(size=truth.shape)}
    scales, rule = set_calibration.fit(SeveralLabels(False), terms, gold, [1, 1], counts)
    assert scales["real"] == pytest.approx(3, rel=0.1) and scales["noise"] < 0.15
    answers = rule.answer(sum(scales[name] * terms[name] for name in terms))
    assert np.abs(answers.probabilities - truth).mean() < 0.006
    assert metrics.calibration_error(answers.confidence, answers.best == gold) < 0.03
    # An easy label's threshold is near a half, a hard one's low, and one with no rows between.
    easy, hard, absent = rule.thresholds[[0, 4, 5]]
    assert 0.5 > easy > 0.4 > absent > hard


@pytest.mark.parametrize(("share", "forced"), [(0.005, True), (0.3, False)])
def test_a_few_texts_with_no_label_do_not_leave_doubtful_answers_empty(share, forced):
    rng = np.random.default_rng(0)
    targets = np.eye(40, dtype=bool)[rng.integers(40, size=1000)] & (rng.random((1000, 1)) > share)
    logits = {"term": 2 * targets + rng.normal(size=targets.shape)}
    given = logits, label_sets.marked_in(targets), [1], [25] * 40
    assert set_calibration.fit(SeveralLabels(False), *given)[1].at_least_one == forced


def test_scores_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    gold, given = rng.random((2, 200, 4)) < [0.5, 0.3, 0.1, 0.05]
    found = metrics.classification_scores(*map(label_sets.marked_in, (gold, given)), {})
    assert found["accuracy"] == sklearn_metrics.accuracy_score(gold, given)
    for kind in "micro", "macro":
        theirs = sklearn_metrics.precision_recall_fscore_support(gold, given, average=kind)
        assert_allclose([found[f"{kind}_{x}"] for x in ("precision", "recall", "f1")], theirs[:3])


def test_each_gold_label_has_the_signal_of_its_own_keywords():
    tokens, many = Tokenizer()(["a b c", "a b c", "a b c"]), (*"pqrstuvw", "y")
    listed = [Keyword("a", "x"), Keyword("b", "y")]
    bits = signal.for_each_label(
        tokens, [("x", "y"), (), many], lambda *given: signal.from_keywords(*given, listed)
    )
    assert np.argwhere(np.unpackbits(bits, axis=1)).tolist() == [[0, 0], [1, 1], [7, 8]]


@pytest.mark.parametrize("pooling", ["das", "as"])
def test_the_attention_of_every_gold_label_is_supervised_and_penalised(pooling):
    module, params, _, batch = build(noise=0.3, pooling=pooling)
    config = configs.resolve(configs.load({"deception.weight": 1}), 1)
    batch["marked"], keys = batch["pieces"][..., 0] == 5, jax.random.split(jax.random.key(0), 12)
    labels = np.stack([batch["label"], (batch["label"] + 1) % 3], axis=1)
    signals = np.stack([batch["signal"] > 0, batch["pieces"][..., 0] > 7], axis=-1)
    one, several = (
        jax.jit(make_loss(module, rule, config, [4, 4, 12], 12))
        for rule in (SingleLabel(), SeveralLabels(False))
    )
    first, second = (
        one(params, batch | {"label": labels[:, n], "signal": signals[..., n]}, keys)
        for n in (0, 1)
    )
    labels[0], labels[1, 1] = -1, -1
    found = several(params, batch | {"label": labels, "signal": np.packbits(signals, -1)}, keys)
    summed = first["supervision"] + second["supervision"]
    assert_allclose(found["supervision"], [0, first["supervision"][1], *summed[2:]], atol=1e-5)
    mean = (first["deception"] + second["deception"]) / 2
    assert_allclose(found["deception"][1:], [first["deception"][1], *mean[2:]], atol=1e-5)
    assert np.isfinite(found["classification"]).all()


@pytest.mark.parametrize("method", ["tfidf", "svm"])
def test_keywords_are_found_for_each_label(method):
    examples = as_examples(tickets(300))
    config = configs.resolve(configs.load({"keywords": {"method": method, "size": 3}}), 300)
    found = keywords.select(Tokenizer()(list(examples.texts)), examples, config)
    assert {(x.label, x.word) for x in found} == {(x, w) for x in TOPICS for w in TOPICS[x]}


def test_the_streamed_svm_solves_the_same_problem_without_scales(monkeypatch):
    examples = as_examples(tickets(80))
    gold = label_sets.of(map(list(TOPICS).index, own) for own in examples.labels)
    problem = svm.SetProblem(Tokenizer()(list(examples.texts)), examples, gold, 4, configs.load())
    monkeypatch.setattr(svm, "relevance", lambda own, *_: np.ones(len(own)))
    monkeypatch.setattr(svm, "_TOLERANCE", 1e-3)
    monkeypatch.setattr(descent, "PASSES", 60)
    for held, streamed in zip(problem.solve_held()[:2], problem.solve_streamed(), strict=False):
        assert_allclose(streamed, held, atol=0.01)


@pytest.mark.experiment
def test_bert_and_the_pretrained_term_explain_each_label():
    pretrained = {"enabled": True, "encoder": TINY_BERT}
    fields = {"model.encoder": "bert", "text.pretrained": TINY_BERT, "pretrained": pretrained}
    fitted = DASClassifier(TINY | fields).fit(*zip(*tickets(120), strict=True))
    assert set(fitted.model_.terms) == {"network", "ngrams", "pretrained"}
    each = [label for row in fitted.explain(TEXTS[:8]) for label in row["labels"]]
    totals = [x["bias"] + sum(token["evidence"] for token in x["tokens"]) for x in each]
    assert len(each) > 8
    assert_allclose(expit(totals), [x["probability"] for x in each], atol=1e-4)


@pytest.mark.experiment
def test_few_rows_are_cross_fitted_with_an_edited_list_and_a_removed_word(tmp_path):
    rows = as_rows([*tickets(60), ("the only one", ["billing", "once"])])
    fields = {"data.path": write_rows(tmp_path / "rows.jsonl", rows), "data.folds": 2}
    edited = [{"label": "login", "keyword": "password"}, {"label": "billing", "keyword": "zebra"}]
    fields["keywords.file"] = write_rows(tmp_path / "keywords.csv", edited)
    fields["deception"] = {"words": write_lines(tmp_path / "no.txt", ["parcel"]), "remove": True}
    run = train.train(configs.load(TINY | fields), tmp_path / "run")
    scores = load(run, "metrics.json")["test"]
    assert scores["rows"] == 61 and scores["per_label"]["once"]["recall"] == 0
    assert scores["per_label"]["billing"]["f1"] > 0.8
    findings = {each["kind"]: each["details"] for each in load(run, "data.json")["findings"]}
    assert findings["unmatched_keywords"] == ["zebra"]
    assert_allclose(*folder.load(run).predict(["invoice parcel", "invoice"]).probabilities)
