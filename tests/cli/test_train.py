import dataclasses
import re
import stat
import subprocess
import sys

import filelock
import jax
import numpy as np
import pytest
from builders import toy_task
from conftest import SKIPGRAM, TINY, TINY_FLAGS, cli, demo_rows, load, stored, write_rows
from numpy.testing import assert_allclose

from das_jax import config as configs
from das_jax.classifier import evaluation, storage
from das_jax.classifier.fit import fit
from das_jax.classifier.prepare import prepare
from das_jax.cli import train
from das_jax.data.corpus import Corpus, load_corpus
from das_jax.data.examples import Example, Examples
from das_jax.inference import folder
from das_jax.support.errors import UserError
from das_jax.training import loop


def test_a_run_folder(trained):
    scores = load(trained, "metrics.json")
    assert scores["test"]["accuracy"] > 0.95 and scores["valid"]["macro_f1"] > 0.9
    assert load(trained, "config.json")["model"]["head"] == "linear"
    assert 'id="doubt"' not in (trained / "report.html").read_text("utf-8")
    assert load(trained, "run.json")["versions"]["jax"] == jax.__version__
    assert b"valid/macro_f1" in next((trained / "tensorboard").iterdir()).read_bytes()
    assert {path.name for path in (trained / "checkpoints").iterdir()} == {"3", "4"}
    assert not (trained / ".scratch").exists()


def test_only_the_model_is_shareable_and_it_quotes_nothing(trained):
    private = [trained, *(path for path in trained.iterdir() if path.name != "model")]
    assert [path for path in private if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    everything = b"".join(stored(trained).values()).lower()
    for secret in (
        "wallet",
        "钱包",
        "zebediah",
        "欧阳",
        "13912345678",
        "stole a",
        str(trained.parent),
    ):
        assert secret.encode() not in everything


def test_the_seed_decides_the_model_and_the_test_split_does_not(config):
    def leaves(corpus, config):
        model = fit(corpus, prepare(corpus, config)).model
        numbers = jax.tree.leaves(storage.store(model)[1])
        return (
            [leaf.tobytes() for leaf in numbers],
            model.scales,
            model.abstention,
        )

    corpus = load_corpus(config)
    other_test = dataclasses.replace(
        corpus, test=Examples.of([Example("quite other words", "new")] * 9)
    )
    first = leaves(corpus, config)
    assert leaves(other_test, config) == first
    assert leaves(corpus, configs.load(config, {"seed": 1}))[0] != first[0]


@pytest.mark.experiment
def test_four_devices_give_the_loss_of_one(config, tmp_path):
    config.optim.batch_size = 30  # Neither it nor the last batch divides by four.
    one = train.train(config, tmp_path / "one")
    flags = [*TINY_FLAGS, "--config.optim.batch_size=30", f"--data={config.data.path}"]
    done = cli(
        *flags, f"--workdir={tmp_path / 'four'}", JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4"
    )
    assert done.returncode == 0, done.stderr
    assert load(tmp_path / "four", "run.json")["devices"] == 4
    for ours, theirs in zip(
        *(load(p, "history.json") for p in (one, tmp_path / "four")), strict=True
    ):
        assert theirs == pytest.approx(ours, rel=1e-4)
    texts = [row["text"] for row in demo_rows(50)]
    scores = [folder.load(path).predict(texts).scores for path in (one, tmp_path / "four")]
    assert_allclose(*scores, atol=2e-3)


def test_early_stopping_keeps_the_best_epoch():
    task, seen = toy_task([0.1, 0.5, 0.4, 0.45, 0.9])
    optim = configs.resolve(configs.load({"optim": {"epochs": 9, "patience": 2}}), 2).optim
    best, history = loop.train(task, {"x": np.float32(0)}, optim, 0, None)
    assert len(history) == 4
    assert best == seen[1] != seen[3]


def test_a_non_finite_loss_stops_training():
    task, _ = toy_task([], lambda params, batch, keys: {"all": batch["weight"] / params["x"]})
    with pytest.raises(UserError, match=r"finite in epoch 1.*learning_rate"):
        loop.train(task, {"x": np.float32(0)}, configs.resolve(configs.load(), 2).optim, 0, None)


def test_a_step_that_is_too_large_names_the_remedy():
    def loss(params, batch, keys):
        petabyte = jax.random.normal(keys[0], (1 << 16,) * 3).reshape(1 << 24, -1).sort()
        return {"all": params["x"] * batch["weight"] * petabyte[:, 7].sum()}

    optim = configs.resolve(configs.load(), 2).optim
    with pytest.raises(UserError, match=r"does not fit.*micro_batches"):
        loop.train(toy_task([], loss)[0], {"x": np.float32(0)}, optim, 0, None)


def test_nothing_finished_foreign_or_busy_is_overwritten(trained, config, tmp_path):
    before = stored(trained)
    with pytest.raises(UserError, match="holds a finished run"):
        train.train(config, trained)
    assert stored(trained) == before
    (tmp_path / "model").mkdir()
    with pytest.raises(UserError, match="already holds 'model'"):
        train.train(config, tmp_path)
    with filelock.FileLock(tmp_path / "busy/.lock"), pytest.raises(UserError, match="Another run"):
        train.train(config, tmp_path / "busy")


@pytest.mark.experiment
def test_cut_texts_are_counted_and_the_default_cuts_none(config, tmp_path, model):
    path = train.train(
        configs.load(config, {"text.max_tokens": 20, "reading": "released"}), tmp_path / "r"
    )
    cutting, corpus = folder.load(path), load_corpus(config)
    long = {
        n: (cutting.preprocessor.tokenizer([e.text for e in s]).lengths > 20).sum()
        for n, s in corpus.splits.items()
    }
    (finding,) = [f for f in load(path, "data.json")["findings"] if f["kind"] == "cut"]
    assert finding["count"] == sum(long.values()) > 0
    assert load(path, "metrics.json")["test"]["cut_texts"] == long["test"]
    text = "the " * 20_000 + "drove a car while drunk"
    assert cutting.predict([text]).cut.tolist() == [19_985]
    assert not cutting.exact and np.abs(cutting.explain(["drunk"]).evidence).sum() > 0
    assert model.labels[model.predict([text]).best[0]] == "drunk driving 危险驾驶"


def test_two_rows_train_and_abstain(tmp_path):
    data = write_rows(
        tmp_path / "a.csv", [{"text": "red", "label": "a"}, {"text": "blue", "label": "b"}]
    )
    path = train.train(configs.load(TINY | {"data.path": data}), tmp_path / "run")
    assert load(path, "metrics.json") == {"valid": None, "test": None}
    answers = folder.load(path).predict(["red", "blue"])
    assert answers.best.tolist() == [0, 1] and answers.abstain.all()


def test_an_experts_keywords_draw_the_attention(config, tmp_path):
    def attention_on_day(model, **fields):
        corpus = load_corpus(config)
        heavy = {
            "optim.epochs": 6,
            "optim.patience": 0,
            "loss.supervision_weight": 20,
            "keywords": fields,
            "model": model,
        }
        model = fit(corpus, prepare(corpus, configs.load(config, heavy))).model
        return model.explain(["On day 3 the defendant robbed a shop"]).attention[1]

    path = write_rows(tmp_path / "k.csv", [{"label": "", "keyword": "Day"}])
    das, even = {"pooling": "das"}, 1 / 8
    assert attention_on_day(das, file=path) > even > 2 * attention_on_day(das)
    assert attention_on_day({}, file=path) > even > attention_on_day({})


@pytest.mark.parametrize(
    "fields",
    [
        {"model.encoder": "bilstm", "model.pooling": "plain", "text.vectors": SKIPGRAM},
        {"model.encoder": "transformer", "reading": "printed", "text.vectors_file": "v.txt"},
    ],
    ids=["bilstm", "transformer"],
)
@pytest.mark.experiment
def test_other_settings_train_and_are_stored_whole(config, tmp_path, monkeypatch, fields):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "v.txt").write_text("2 3\nwallet 1 0 0\ndrunk 0 1 0\n")
    write_rows(tmp_path / "rows.jsonl", [row | {"rationale": [[0, 2]]} for row in demo_rows(4)])
    path = train.train(configs.load(config, fields | {"keywords.use_rationales": True}), None)
    model, test = folder.load(path), load_corpus(config).test
    again = evaluation.evaluate(model, test[test.once()])
    assert again == load(path, "metrics.json")["test"]
    assert model.network.config.width == (3 if "text.vectors_file" in fields else 16)
    history = load(path, "history.json")
    assert history[-1]["train_loss"] < history[0]["train_loss"]


@pytest.mark.experiment
def test_no_library_is_first_imported_by_a_background_thread(tmp_path):
    script = """
import sys, threading
from das_jax import main

def watch(event, arguments):
    if event == "import" and threading.current_thread() is not threading.main_thread():
        print("Imported in the background:", arguments[0])

sys.addaudithook(watch)
main.main(sys.argv[1:])
"""
    command = sys.executable, "-c", script, "--config=demo", *TINY_FLAGS
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not re.findall(r"in the background: ((?:sklearn|scipy|das_jax)\S*)", done.stdout)


@pytest.mark.parametrize(
    ("fields", "text", "label", "expected"),
    [
        ({}, "word " * 90, "a", ("conv", "as")),
        ({}, "word " * 110, "a", ("embedding", "as")),
        ({}, "盗窃" * 90, "a", ("embedding", "as")),
        ({}, "word " * 110, ("a", "b"), ("conv", "das")),
        ({"reading": "released"}, "word " * 110, "a", ("conv", "das")),
        ({"model.encoder": "bilstm"}, "word " * 110, "a", ("bilstm", "das")),
        ({"model.encoder": "conv", "model.pooling": "att"}, "word " * 110, "a", ("conv", "att")),
    ],
    ids=["short", "long", "long Chinese", "several labels", "released", "BiLSTM", "as asked"],
)
def test_the_network_follows_the_texts_and_the_labels(fields, text, label, expected):
    rows = Examples.of([Example(text, label)] * 3)
    model = Corpus("rows", rows, rows[:0], rows[:0]).resolved(configs.load(fields)).model
    assert (model.encoder, model.pooling) == expected
