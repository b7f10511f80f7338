"""The experiments on promises, unfamiliar texts and limits, tiny and on generated rows."""

import collections

import pytest
from builders import invented
from conftest import ROOT, demo_rows, read_table, write_rows

from das_jax.data.examples import Example, Examples
from experiments.promises import __main__ as promises
from experiments.promises import bounds, draws, unfamiliar, validity

TINY = [
    "--set",
    "model.encoder=embedding",
    "model.pooling=plain",
    "model.width=8",
    "optim.epochs=2",
]


@pytest.fixture
def flags(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    rows = [{"text": text, "label": label} for text, label in invented(1500)]
    write_rows(tmp_path / "invented/train.jsonl", rows[:1200])
    write_rows(tmp_path / "invented/test.jsonl", rows[1200:])
    return [f"--data={tmp_path}", f"--out={tmp_path}", "--sets", "invented"]


@pytest.mark.parametrize(("kind", "times"), [*zip(draws.KINDS, (1, 3, 3, 4), strict=True)])
def test_fresh_rows_come_from_other_texts_than_the_drawn_ones(kind, times):
    pool = Examples.of([Example(f"text number {n:04}", n) for n in range(100)])
    drawn = draws.draw(pool, kind, rows=24, fresh=50, seed=0)
    counts = collections.Counter(row["label"] for row in drawn.rows)
    assert counts.total() == 24 and set(counts.values()) == {times}
    assert len({example.label for example in drawn.fresh} - set(counts)) == 50


def test_the_table_counts_broken_promises_and_missed_intervals():
    def result(accuracy, coverage, right):
        reported = {"accuracy": 0.8, "intervals": {"accuracy": [0.7, 0.9], "macro_f1": [0, 1]}}
        fresh = {"accuracy": accuracy, "macro_f1": 0.5, "coverage": coverage}
        fresh["answered_accuracy"] = right
        scores = {"reported": reported, "fresh": fresh, "with_near_copies": {"accuracy": 0.85}}
        return {"kind": "clean", "rows": 300, "target": 0.95, **scores}

    found = validity.table([result(0.8, 0.5, 0.96), result(0.6, 0.5, 0.94), result(0.9, 0, None)])
    name, count, promised, broken, _, accuracy, macro_f1, _, with_copies, _ = found.rows[-1]
    assert (name, count, promised, broken, accuracy, macro_f1) == ("All", 3, 2, 1, 2, 3)
    assert with_copies == 3


@pytest.mark.experiment
def test_the_promise_holds_on_fresh_rows_of_files_with_copies(flags, tmp_path):
    kinds = ["--kinds", "exact copies", "near copies"]
    promises.main([*flags, *kinds, "--rows=900", "--draws=1", "--fresh=600", *TINY])
    every = read_table(tmp_path / "promises.csv")[-1]
    assert (every["With a promise"], every["Promise broken"]) == ("2", "0")
    assert every["Accuracy covered"] == "2"


@pytest.mark.experiment
def test_a_model_answers_its_own_texts_and_not_another_sets(flags, tmp_path):
    write_rows(tmp_path / "other.jsonl", demo_rows()[::5])
    unfamiliar.main([*flags, "--others", "other.jsonl", *TINY, "data.folds=0"])
    assert float(read_table(tmp_path / "coverage.csv")[0]["Answered"]) > 80
    assert float(read_table(tmp_path / "unfamiliar.csv")[0]["other.jsonl"]) <= 2


@pytest.mark.experiment
def test_the_server_answers_small_requests_among_large_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    bounds.main([f"--out={tmp_path}", "--labels=20", "--characters=3000", "--paths", "/explain"])
    rows = read_table(tmp_path / "bounds.csv")
    assert [row["Work"] for row in rows] == ["`explain`, one text", "`POST /explain`"]
    assert all(100 < float(row["Peak memory, MB"]) < 1500 for row in rows)
