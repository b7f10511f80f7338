"""Work in parts, in other processes and from the store gives what work in one piece gives."""

import dataclasses
import os
import stat
from decimal import Decimal

import numpy as np
import pytest
from conftest import TINY, demo_rows, load, stored, write_lines, write_rows
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from das_jax import config as configs
from das_jax.classifier import held_out
from das_jax.classifier.ngrams import descent, svm
from das_jax.classifier.prepare import prepare
from das_jax.cli import train
from das_jax.data import spool, tables
from das_jax.data.corpus import load_corpus
from das_jax.data.examples import Example, Examples
from das_jax.inference import folder
from das_jax.support import parallel
from das_jax.support.store import TEMPORARY, Store
from das_jax.text import vectors
from das_jax.text.tokens import Tokenizer, Tokens
from das_jax.training import epochs

anything = st.text(st.characters(exclude_categories=()), max_size=5)
spans = st.sampled_from([(), ((0, 1),), ((0, 1), (2, 3))])
examples = st.lists(
    st.builds(
        Example,
        anything,
        st.sampled_from(["a", "decimal", 7, 2.5, True, Decimal("1.10")]),
        anything,
        spans,
        st.none() | spans,
    ),
    max_size=6,
)


@given(examples, examples, st.slices(12))
def test_spooled_examples_behave_as_their_list(some, more, part):
    spooled = spool.opened(TEMPORARY.entry("examples", lambda: spool.written(some)))
    found, expected = (spooled + more)[part], (some + more)[part]
    assert repr(list(found)) == repr(expected)
    assert list(found.texts) == [example.text for example in expected]
    assert found.masked.tolist() == [e.mask is not None for e in expected]
    assert_array_equal(found.keys, Examples.of(expected).keys)
    assert found.distinct().sum() == len(set(found.keys))


@pytest.mark.parametrize("damaged", ["numbers", "entry.json"])
def test_an_entry_is_made_once_and_again_if_it_is_damaged(tmp_path, damaged):
    made = []

    def make():
        made.append(1)
        yield from ({"numbers": np.full((n, 2), n), "name": "x"} for n in range(3))

    def numbers(store):
        return store.entry("test", make)["numbers"].tolist()

    store = Store(tmp_path / "store").under("a")
    assert numbers(store) == numbers(store) == [[1, 1], [2, 2], [2, 2]] and len(made) == 1
    (path,) = store.folder.glob(f"*/{damaged}")
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    path.write_bytes(path.read_bytes().replace(b"\1", b"\3").replace(b'"x"', b'"y"'))
    assert numbers(store) == [[1, 1], [2, 2], [2, 2]] and len(made) == 2
    numbers(dataclasses.replace(store, writes=False).under("b"))
    assert len(made) == 3 and len(list(store.folder.glob("*/"))) == 1


def essence(config, store=TEMPORARY):
    corpus = load_corpus(config, store)
    prepared = prepare(corpus, config, store)
    tokens, marked = prepared.train.tokens, prepared.train.marked
    arrays = tokens.starts, tokens.ends, tokens.bounds, prepared.train.cut, marked
    return (
        (corpus.dropped, corpus.columns, corpus.train.places, prepared.fingerprint),
        (tokens.words, prepared.vocabulary, prepared.unmatched_words, prepared.unmatched_keywords),
        [None if array is None else array.tobytes() for array in arrays],
    )


def test_the_store_follows_every_setting_and_every_file(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = Store(tmp_path / "store")
    changes = [
        *({}, {"seed": 1}, {"text.max_tokens": 5}, {"text.min_documents": 9}),
        *({"text.subwords": False}, {"keywords.size": 2}, {"keywords.method": "yake"}),
        *({"data.label_names": 0}, {"data.min_label_count": 12}, {"model.pooling": "att"}),
        *({name: "list.txt"} for name in ("text.dictionary", "keywords.file", "deception.words")),
        {"deception": {"words": "list.txt", "remove": True}},
    ]
    for listed, step in (
        (["醉酒驾驶", "wallet", "unicorn"], 4),
        (["挥拳殴打", "shop"], 4),
        (["shop"], 6),
    ):
        write_lines(tmp_path / "list.txt", listed)
        write_rows(tmp_path / "rows.jsonl", [*demo_rows(step), {"text": "", "label": "none"}])
        for change in changes:
            assert essence(configs.load(config, change), store) == essence(
                configs.load(config, change)
            ), change
    expected = essence(config)
    monkeypatch.setattr(tables, "open_table", None)
    monkeypatch.setattr(Tokenizer, "__call__", None)
    assert essence(configs.load(config, {"optim.epochs": 9}), store) == expected


def in_small_parts(monkeypatch):
    in_parts = Tokens.in_parts
    monkeypatch.setattr(parallel, "_RUN_ITEMS", 7)
    monkeypatch.setattr(epochs, "_DRAWN_AT_ONCE", 101)
    monkeypatch.setattr(Tokens, "in_parts", lambda self, work, size=0: in_parts(self, work, 333))


def test_preparing_in_parts_changes_nothing(config, tmp_path, monkeypatch):
    listed = write_lines(tmp_path / "list.txt", ["醉酒驾驶", "a wallet", "unicorn"])
    write_rows(
        tmp_path / "rows.jsonl",
        [r | {"rationale": [[0, 2]] * (n % 2)} for n, r in enumerate(demo_rows(4))],
    )
    changes = [
        {"keywords.method": "yake", "text.max_tokens": 15, "deception.words": listed},
        {"keywords.file": listed, "keywords.use_rationales": True},
        {"deception": {"words": listed, "remove": True}},
    ]
    whole = [essence(configs.load(config, change)) for change in changes]
    in_small_parts(monkeypatch)
    monkeypatch.setattr(parallel, "_cores", lambda: 1)
    assert [essence(configs.load(config, change)) for change in changes] == whole


@pytest.mark.experiment
def test_training_in_parts_and_with_workers_changes_nothing(config, tmp_path, monkeypatch):
    config.text.dictionary = str(write_lines(tmp_path / "words.txt", ["醉酒驾驶"]))
    whole = train.train(config, tmp_path / "whole")
    in_small_parts(monkeypatch)
    monkeypatch.setattr(parallel, "_cores", lambda: 2)
    assert os.getpid() not in set(parallel.in_processes(lambda _: os.getpid(), range(8)))
    assert stored(train.train(config, tmp_path / "parts")) == stored(whole)


@pytest.mark.parametrize("labels", [2, 5])
def test_the_streamed_svm_reaches_liblinears_optimum(monkeypatch, labels):
    rng = np.random.default_rng(0)
    gold = np.minimum(rng.geometric(0.4, 150), labels) - 1
    words = ["red", "green", "blue", "black", "white", "brown", "pink", "grey"]
    texts = [" ".join([*rng.choice(words, rng.integers(1, 4)), words[n]]) for n in gold]
    weighted = Examples.of(list(map(Example, texts))).having(weights=rng.uniform(0.5, 2, 150))
    problem = svm.Problem(Tokenizer()(texts), weighted, gold, labels, configs.load())
    monkeypatch.setattr(svm, "_TOLERANCE", 1e-3)
    monkeypatch.setattr(descent, "PASSES", 200)
    monkeypatch.setattr(descent, "_PART_VALUES", 5000)
    monkeypatch.setattr(descent, "_CALL_ROWS", 16)
    (*held, (rows, logits)), (*streamed, (own_rows, own)) = (
        problem.solve_held(),
        problem.solve_streamed(),
    )
    for theirs, ours in zip(held, streamed, strict=True):
        assert_allclose(ours, theirs, atol=0.01)
    assert_allclose(own[own_rows.argsort()], logits[rows.argsort()], atol=0.1)


@pytest.mark.experiment
def test_a_run_past_every_threshold_of_size(tmp_path, monkeypatch):
    monkeypatch.setattr("das_jax.classifier.prepare._HELD_TOKENS", 100)
    monkeypatch.setattr(vectors, "_LSA_TEXTS", 100)
    monkeypatch.setattr(held_out, "_CALIBRATION_ROWS", 10)
    monkeypatch.setattr(held_out, "_CALIBRATION_LOGITS", 6 * 60)
    rows = demo_rows()
    rows[2]["label"] = "arson 放火"
    data = write_rows(tmp_path / "rows.csv", rows)
    config = configs.load(TINY | {"data.path": data, "data.stable_split": False})  # Exact tenths.
    path = train.train(config, tmp_path / "run")
    scores = load(path, "metrics.json")
    assert scores["valid"]["rows"] == 80 and scores["test"]["accuracy"] > 0.95
    report = (path / "report.html").read_text("utf-8")
    assert "rows.csv, row 4<" in report and sum(folder.load(path).abstention.counts) == 60
