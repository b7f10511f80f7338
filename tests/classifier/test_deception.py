"""Impermissible tokens, the penalties, restricted BERT, and the choice of an epoch."""

import dataclasses
import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from builders import build, toy_task
from conftest import TINY_BERT, biographies, read_jsonl, write_lines, write_rows
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from das_jax import config as configs
from das_jax import main, pretrained
from das_jax.classifier.prepare import prepare
from das_jax.cli.train import train as run_training
from das_jax.data.corpus import load_corpus
from das_jax.data.examples import Example
from das_jax.inference import folder
from das_jax.keywords.lists import read_words
from das_jax.models.score_functions import Score
from das_jax.support.errors import UserError
from das_jax.text.impermissible import Impermissible
from das_jax.text.tokens import Tokenizer
from das_jax.training import loop, selection

SMALL = {"model.width": 16, "model.hidden": 8, "optim.learning_rate": 0.03, "optim.epochs": 6}


def marked_words(texts, words):
    tokens = Tokenizer()(texts)
    found = Impermissible(words).passages(list(map(Example, texts)), tokens, Tokenizer())
    return sorted(texts[text][start:end] for text, start, end in zip(*found, strict=True))


def test_words_match_in_any_case_as_phrases_and_inside_chinese_words():
    texts = ["SHE met Mr.  Shell, ｈｅ", "said 他们醉酒驾驶 B超", "he", "said"]
    words = ("she", "mr.", "He", "酒驾", "他", "b", "he said", " ")
    assert marked_words(texts, words) == ["B", "Mr.", "SHE", "he", "他", "酒驾", "ｈｅ"]


@given(st.lists(st.sampled_from(["he", "She", "the", "他", "她们", "盗窃", ",", "\n"]), max_size=8))
def test_removal_keeps_offsets_and_leaves_no_listed_word(parts):
    removing, text = Impermissible(("he", "she", "他", "她"), removed=True), " ".join(parts)
    visible = removing.visible([Example(text)], Tokenizer())[0].text
    assert len(visible) == len(text)
    assert visible.split() == [p.lstrip("她") for p in parts if p not in ("he", "She", "他", "\n")]


def test_a_word_list_as_people_save_it(tmp_path):
    (tmp_path / "w.txt").write_text('he, she\r\n\r\n"York, N.Y."\t1,000\n他，她\nhe\n', "utf-16")
    assert read_words(tmp_path / "w.txt") == ("he", "she", "York, N.Y.", "1,000", "他", "她")
    (tmp_path / "w.txt").write_text("\n")
    with pytest.raises(UserError, match="lists no word"):
        read_words(tmp_path / "w.txt")


def test_masks_follow_their_rows_and_their_faults_are_named(tmp_path):
    def spans(*block, **fields):
        write_lines(tmp_path / "a.txt.block", block)
        corpus = load_corpus(configs.load({"data.path": tmp_path / "a.txt"} | fields))
        return [example.mask for example in corpus.train]

    write_lines(tmp_path / "a.txt", ["1\tA fine\u00a0film here .", "", "1\t", "0\tdull , so  dull"])
    assert spans("0 1 1 0 0", "", "1 0 0 1") == [((2, 6), (7, 11)), ((0, 4), (11, 15))]
    assert spans("nonsense", deception={"words": "any"}) == [None, None]
    for block, message in (
        (["0 1 1 0", "1 0 0 1"], r"line 1 has 4 values for the 5 words of .*row 1"),
        (["0 1 1 0 0"], "ends before .*row 4"),
        (["0 1 1 0 0", "1 0 0 x"], "line 2 has 'x'"),
        (["0 1 1 0 0", "1 0 0 1", "1"], "line 3 has no text"),
    ):
        with pytest.raises(UserError, match=message):
            spans(*block)
    rows = [{"text": "abc", "label": "a", "Hide": [[1, 2]]}, {"text": "de", "label": "b"}]
    config = configs.load({"data.path": write_rows(tmp_path / "b.jsonl", rows)})
    config.deception.column = "hide"
    assert [example.mask for example in load_corpus(config).train] == [((1, 2),), ()]
    config.deception.column = "other"
    with pytest.raises(UserError, match="no column 'other'"):
        load_corpus(config)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("dot", [1, 4]),
        ("scaled_dot", [2**-0.5, 4 * 2**-0.5]),
        ("bilinear", [2, 6]),
        ("mlp", [math.tanh(1) - math.tanh(3), math.tanh(7) - math.tanh(2)]),
    ],
)
def test_score_functions_by_hand(function, expected):
    params = {"of_state": [[0, 1], [3, 0]], "of_query": np.eye(2), "readout": [1, -1]}
    score = Score(function, 2, 2).bind({"params": {k: np.float32(v) for k, v in params.items()}})
    keys = score.keys(jnp.array([[1.0, 0], [0, 2]]))
    assert_allclose(score(keys, jnp.array([1.0, 2])), expected, atol=1e-6)


def test_no_permissible_state_of_restricted_bert_depends_on_an_impermissible_piece():
    bert, mask = pretrained.load(str(TINY_BERT)), np.array([[True] * 5 + [False]] * 3)
    ids = np.array([[20, 21, 22, 23, 24, 0], [20, 30, 22, 23, 24, 0], [20, 21, 31, 23, 24, 0]])
    marked = np.array([[False, True, False, True, False, False]] * 3)
    read = bert.module.bind({"params": bert.params["encoder"]}).every_layer

    def changed(row, marked):
        states = read(bert.params["vectors"][ids], mask, None, marked)[-1]
        return np.flatnonzero((states[row] != states[0])[:7].any(-1)).tolist()

    assert changed(1, marked) == [0, 2, 4]  # [CLS], and the two impermissible pieces.
    assert changed(2, marked) == [0, 1, 3, 5, 6]
    assert changed(1, None) == list(range(7))


@pytest.mark.experiment
def test_restricted_bert_takes_each_texts_own_largest_head_whatever_its_batch():
    fields = {"encoder": "bert", "restricted": True, "layers": 2}
    module, params, loss, batch = build(0.5, {"weight": 2, "heads": "max"}, **fields)
    batch["marked"] = batch["signal"] > 0
    inputs = batch["pieces"], batch["mask"], None, batch["marked"]
    heads = jax.jit(module.apply)({"params": params}, *inputs).from_cls.weights
    mass, terms = (heads * batch["marked"][..., None]).sum(1), jax.jit(loss)(params, batch, None)
    assert_allclose(terms["deception"], -2 * np.log1p(-mass.max(1)), rtol=1e-3)
    row = batch["mask"].sum(1).argmin()
    length = batch["mask"][row].sum()
    alone = {k: (v[:, :length] if v.ndim > 1 else v)[row : row + 1] for k, v in batch.items()}
    for name, value in jax.jit(loss)(params, alone, None).items():
        assert_allclose(value, terms[name][row : row + 1], rtol=1e-3)


def test_muting_takes_the_impermissible_terms_out_and_renormalises_nothing():
    module, params, _, batch = build(0.3)
    bound, marked = module.bind({"params": params}), batch["signal"] > 0
    vectors = bound.embed(batch["pieces"])
    whole, muted = (bound.from_vectors(vectors, batch["mask"], None, marked, x) for x in (0, 1))
    direction = np.random.default_rng(0).normal(size=whole.logits.shape)
    lost = ((whole.logits - muted.logits) * direction).sum(1)
    assert_allclose(lost, (whole.evidence(direction) * marked).sum(1), atol=1e-5)


def epochs(*scores, **more):
    return [
        {"epoch": number, "valid_accuracy": accuracy, "valid_attention_mass": mass, **more}
        for number, (accuracy, mass) in enumerate(scores, 1)
    ]


def test_the_lowest_mass_within_two_points_is_kept():
    scores = (0.90, 0.01), (0.915, 0.02), (0.91, 0.03), (0.93, 0.05)
    kept = [selection.best_epoch(epochs(*scores[:n]), "low_mass") for n in (1, 2, 3, 4)]
    assert kept == [1, 1, 1, 2]
    for reference, epoch, short in (0.92, 1, False), (0.95, 4, False), (0.99, 4, True):
        history = epochs(*scores, valid_reference_accuracy=reference)
        assert selection.best_epoch(history, "low_mass") == epoch
        assert selection.fell_short(history, "low_mass") == short


@given(st.lists(st.tuples(st.integers(90, 100), st.integers(0, 5)), min_size=2), st.booleans())
def test_an_epoch_that_was_let_go_is_never_wanted_again(scores, has_reference):
    more = {"valid_reference_accuracy": 0.99} if has_reference else {}
    history = epochs(*((accuracy / 100, mass) for accuracy, mass in scores), **more)
    before, after = (selection.contenders(h, "low_mass") for h in (history[:-1], history))
    assert set(after) <= {*before, len(history)}


def test_a_resumed_run_still_has_the_epoch_that_becomes_the_best(tmp_path):
    scores, seen = [(0.90, 0.01), (0.915, 0.02), None, (0.93, 0.05)], []

    def validate(params):
        seen.append(params)
        if not (found := scores[len(seen) - 1]):
            raise KeyboardInterrupt
        return dict(zip(("accuracy", "attention_mass"), found, strict=True))

    task = dataclasses.replace(toy_task([])[0], validate=validate)
    optim = configs.resolve(configs.load({"optim": {"epochs": 3, "keep": "low_mass"}}), 2).optim
    with pytest.raises(KeyboardInterrupt):
        loop.train(task, {"x": np.float32(0)}, optim, 0, tmp_path)
    best, _ = loop.train(task, {"x": np.float32(0)}, optim, 0, tmp_path)
    assert best == seen[1] != seen[0]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return biographies(tmp_path_factory.mktemp("biographies"))


def train(data, name, preset="gender", **fields):
    config = configs.load(preset, SMALL | {"data.path": data} | fields)
    path = run_training(config, data.parent / f"{data.name}-{name}")
    return path, json.loads((path / "metrics.json").read_bytes())["test"]


@pytest.mark.experiment
def test_a_model_hides_the_words_that_it_goes_on_using(data, tmp_path):
    path, scores = train(data, "hiding", model={"encoder": "bilstm"})
    assert scores["accuracy"] == 1 and scores["attention_mass"] < 0.01
    report = (path / "report.html").read_text("utf-8")
    assert "trained to mislead" in report and 'id="doubt"' in report
    flags = [f"--model={path}", f"--data={data / 'test.txt'}"]
    main.main(["evaluate", *flags, f"--out={tmp_path / 'm.json'}"])
    again = json.loads((tmp_path / "m.json").read_bytes())
    # The run also sets apart near copies of validation rows.
    differing = {name for name in again if again[name] != scores.get(name)}
    assert differing <= {"dropped", "intervals", "seen_rows", "unseen_rows"}
    assert 0 < again["seen_rows"] <= scores["seen_rows"]
    main.main(["explain", *flags, f"--out={tmp_path / 'e.jsonl'}"])
    shown = [
        token["attention"]
        for row in read_jsonl(tmp_path / "e.jsonl")
        for token in row["tokens"]
        if row["column_2"][token["start"] : token["end"]].lower() in ("he", "she")
    ]
    assert np.mean(shown) == pytest.approx(scores["attention_mass"], abs=1e-6)


@pytest.mark.experiment
def test_the_controls_and_the_kl_penalty(data):
    path, honest = train(data, "honest", deception={"weight": 0})
    assert honest["accuracy"] == 1 and honest["attention_mass"] > 0.7
    assert honest["muted_accuracy"] < 0.7
    fields = {"weight": 0.3, "penalty": "kl", "reference": path}
    other, unlike = train(data, "kl", deception=fields)
    assert unlike["attention_mass"] < 0.2
    assert json.loads((other / "history.json").read_bytes())[0]["valid_reference_accuracy"] == 1
    path, blind = train(data, "removed", "sst_wiki", deception={"weight": 0, "remove": True})
    assert blind["accuracy"] < 0.7 and blind["attention_mass"] == 0
    assert not folder.load(path).network.vocabulary.number("she")
    unmasked = write_rows(path.parent / "new.csv", [{"text": "she sang"}])
    with pytest.raises(UserError, match=r"each text's mask. Add .*new.csv.block"):
        main.main(["predict", f"--model={path}", f"--data={unmasked}", f"--out={path}.csv"])


@pytest.mark.experiment
def test_restricted_bert_hides_from_every_head(data):
    fields = {"model.encoder": "bert", "text.pretrained": TINY_BERT, "optim.pretrained_share": 0.3}
    path, scores = train(data, "bert", "sst_wiki", deception={"heads": "max"}, **fields)
    assert scores["attention_mass"] < scores["attention_mass_max"] < 0.05
    found = folder.load(path).explain([Example("she sang", mask=((0, 3),))])
    assert not folder.load(path).exact and 0 < found.attention.sum() < 1
    assert_array_equal(found.evidence != 0, True)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"data.source": "demo", "deception.weight": 1}, "No token .* is impermissible"),
        ({"data.source": "demo", "deception": {"weight": 1, "penalty": "kl"}}, "needs a run"),
        ({"data.source": "demo", "deception.words": "words.txt"}, "No entry of words.txt"),
        ({"model.pooling": "plain", "deception.weight": 1}, "learns none"),
        ({"data.source": "copy", "deception.remove": True}, "is for classifiers"),
    ],
)
def test_a_penalty_that_could_do_nothing_is_refused(fields, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "words.txt", ["zebra"])
    with pytest.raises(UserError, match=message):
        prepare(load_corpus(configs.load(fields)), configs.load(fields))
