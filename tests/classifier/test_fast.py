"""`--fast`: the n-gram term alone."""

import json
import re
import shutil

import numpy as np
import pytest
from conftest import ROOT, cli, demo_rows, load, read_jsonl, write_rows
from numpy.testing import assert_allclose

from das_jax import DASClassifier
from das_jax import config as configs
from das_jax.cli import train
from das_jax.main import main
from das_jax.support import parallel
from das_jax.support.errors import UserError

ARSON = "On day 3 of month 5, near a school, the defendant poured petrol and lit it."
TEXTS = [row["text"] for row in demo_rows(25)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("fast")
    data = {"path": write_rows(root / "rows.csv", demo_rows()), "keep_examples": True}
    return train.train(configs.load({"fast": True, "data": data}), root / "run")


def test_it_is_calibrated_abstains_and_has_a_report(run):
    clf = DASClassifier.load(run)
    assert list(clf.model_.terms) == ["ngrams"] and load(run, "history.json") == []
    assert load(run, "metrics.json")["test"]["accuracy"] > 0.95
    reasons = clf.reasons([ARSON, "", "Привет, мир.", ", .", "xqzt vrbl wplk"])
    assert reasons.tolist() == ["", "empty", *["unfamiliar"] * 3]
    assert "an attention network" not in (run / "report.html").read_text("utf-8")


def test_its_attention_is_the_share_of_the_evidence(run):
    (found,) = DASClassifier.load(run).explain([ARSON])
    evidence, attention = ([x[name] for x in found["tokens"]] for name in ("evidence", "attention"))
    assert found["bias"] + sum(evidence) == pytest.approx(found["score"], abs=1e-4)
    assert_allclose(attention, np.abs(evidence) / np.abs(evidence).sum(), atol=1e-6)
    best = found["tokens"][np.argmax(evidence)]
    assert ARSON[best["start"] : best["end"]] in ("poured", "petrol", "lit")
    assert "poured petrol" in found["similar"][0]["text"]


def test_the_audit_finds_a_word_that_it_uses(run):
    found = DASClassifier.load(run).audit([x["text"] for x in demo_rows(6)], ["poured petrol"])
    assert found["highlights"]["evidence"]["verdict"] == "faithful"
    assert found["integration_error"] < 1e-4


def test_no_page_or_verdict_speaks_of_attention(run, tmp_path):
    data, words = write_rows(tmp_path / "new.csv", demo_rows(25)), tmp_path / "words.txt"
    words.write_text("poured petrol")
    clf, pages = DASClassifier.load(run), [run / "report.html"]
    found = clf.audit(TEXTS, ["poured petrol"])
    assert "evidence shows it" in found["verdict"][0] and list(found["highlights"]) == ["evidence"]
    for command, more in ("audit", [f"--forbid={words}"]), ("explain", []):
        pages.append(tmp_path / f"{command}.html")
        main([command, f"--model={run}", f"--data={data}", f"--out={pages[-1]}", *more])
    for page in pages:
        assert not re.search(r"[ >][Aa]ttention[ <.,]|注意力", page.read_text("utf-8")), page.name


def test_predicting_with_it_imports_no_jax(run, tmp_path):
    data, out = write_rows(tmp_path / "new.csv", demo_rows(25)), tmp_path / "out.jsonl"
    done = cli("predict", f"--model={run}", f"--data={data}", f"--out={out}", PYTHONVERBOSE="1")
    assert "import 'numpy'" in done.stderr and "import 'jax'" not in done.stderr
    expected = DASClassifier.load(run).answers(TEXTS)
    assert read_jsonl(out) == [x | y for x, y in zip(demo_rows(25), expected, strict=True)]


def test_worker_processes_give_the_same_answers_in_order(run, monkeypatch):
    clf = DASClassifier.load(run)
    expected = clf.explain(TEXTS)
    monkeypatch.setattr(parallel, "_RUN_ITEMS", 2)
    monkeypatch.setattr(parallel, "_cores", lambda: 2)
    monkeypatch.setattr("das_jax.text.tokens.Tokenizer.__call__", None)  # Only in this process.
    for found, own in zip(clf.explain(TEXTS), expected, strict=True):
        assert (found["text"], found["tokens"]) == (own["text"], own["tokens"])


@pytest.mark.parametrize("field", [{"model.encoder": "bilstm"}, {"reading": "released"}])
def test_a_setting_that_needs_a_network_is_refused(field):
    with pytest.raises(UserError, match=rf"{next(iter(field))} asks.*pretrained.enabled=false"):
        configs.load({"fast": True} | field)


@pytest.mark.experiment
def test_a_run_of_format_4_keeps_the_network_that_it_began_with(tmp_path, monkeypatch):
    path = shutil.copytree(ROOT / "tests/stored/run-format-3/unfinished", tmp_path / "run")
    fields = load(path, "config.json") | {"fast": True}
    (path / "config.json").write_text(json.dumps(fields))
    with monkeypatch.context() as patch, pytest.raises(TypeError):  # It stops once more.
        patch.setattr(train, "fit", None)
        train.train(configs.load(fields), path)
    train.train(configs.load(fields), path)
    assert load(path, "history.json")[-1] == pytest.approx(load(path, "expected.json")[-1], 1e-3)
