import math

import numpy as np
import pytest
from conftest import TINY_BERT, demo_rows, read_table, write_rows
from numpy.testing import assert_allclose

from das_jax import config as configs
from das_jax import keywords, main, pretrained
from das_jax.data import demo
from das_jax.data.examples import Example
from das_jax.keywords import keybert, vmask, votes, yake
from das_jax.support.errors import UserError
from das_jax.text.tokens import Tokenizer

tokenize = Tokenizer()


def select(examples, **fields):
    config = configs.resolve(configs.load({"keywords": fields}), len(examples))
    return keywords.select(tokenize([example.text for example in examples]), examples, config)


def test_tfidf_keywords_follow_equation_9():
    examples = list(map(Example, ["a b b !", "a c", "a c c d"], "xyy"))
    found = select(examples, size=5, per_label=False)
    assert [(k.word, k.label) for k in found] == [("b", None), ("c", None), ("d", None)]
    expected = [math.log(3) / 2, math.log(1.5), math.log(3) / 4]
    assert_allclose([k.score for k in found], expected, rtol=1e-6)
    assert [(k.word, k.label) for k in select(examples, size=1)] == [("b", "x"), ("c", "y")]


@pytest.mark.parametrize("labels", ["xy", "xyz"])
def test_svm_keywords_tell_labels_apart(labels):
    rows = [Example(f"{x}{x} " + "very " * 9 * (n % 2), x) for x in labels for n in range(6)]
    found = select(rows, size=1, method="svm")
    assert [(k.word, k.label) for k in found] == [(x + x, x) for x in labels]
    one_list = select(rows, size=len(labels), method="svm", per_label=False)
    assert {k.word for k in one_list} == {x + x for x in labels}
    assert select([Example("alone", "x"), Example("apart", "y")], method="svm") == []


def test_yake_by_hand():
    strings = ["Other words. Here.", "Cats chase mice. The NASA cats sleep! Dogs see Cats, mice"]
    tokens = tokenize(strings)
    texts, words, scores = yake.word_scores(tokens, strings, votes.candidates(tokens))
    found = {tokens.words[w]: s for t, w, s in zip(texts, words, scores, strict=True) if t == 1}
    assert set(found) == {"cats", "chase", "mice", "nasa", "sleep", "dogs"}
    usual = np.mean([3, 1, 2, 1, 1, 1]) + np.std([3, 1, 2, 1, 1, 1])

    def expected(case, median, count, variety, sentences):
        related = 1 + variety * count / 3
        rest = (count / usual + sentences / 3) / related
        return math.log(math.log(3 + median)) * related / (case / (1 + math.log(count)) + rest)

    assert found["cats"] == pytest.approx(expected(1, 1, 3, 2, 3))
    assert found["nasa"] == pytest.approx(expected(1, 1, 1, 2, 1))
    assert found["mice"] == pytest.approx(expected(0, 1, 2, 1, 2))  # A comma parts neighbours.
    assert found["dogs"] == pytest.approx(expected(0, 2, 1, 1, 1))  # Its capital opens a sentence.


def test_yake_keeps_two_character_chinese_words():
    found = select([Example("盗窃的人盗窃了钱包。他又盗窃。", "a")], method="yake")
    assert {keyword.word for keyword in found} == {"盗窃", "钱包"}


def test_zero_shot_adaptation_moves_only_words_near_the_domain():
    words, text = np.array([[0.6, 0.8], [0.8, -0.6]]), np.array([[1.0, 0.0]])
    found = keybert.zero_shot_cosines(words, text, np.array([[0.0, 1.0]]), [0, 0], [0, 1])
    moved = (1 - 0.15 * 0.8) * words[0] + 0.15 * 0.8 * text[0]
    assert_allclose(found, [moved[0] / np.linalg.norm(moved), 0.8])


def test_few_shot_adaptation_favours_the_known_keywords():
    words, texts = np.eye(8, dtype=np.float32)[:6], np.eye(8, dtype=np.float32)[6:]
    pairs = np.arange(6) % 2, np.arange(6), np.arange(6) < 2
    adapted = keybert.few_shot(words, texts, words[:2], pairs, seed=0)
    match = (adapted * texts[pairs[0]]).sum(1)
    assert match[:2].min() > 0.25 and np.abs(match[2:]).max() < 0.1  # At best 1/3, and 0.


def test_keybert_ranks_by_the_cosine_to_the_text(monkeypatch):
    def embed(model, strings):
        angles = [{"wallet": 0.1, "market": 0.5, "river": 1.0, "x": 3}.get(s, 0) for s in strings]
        return np.stack([np.cos(angles), np.sin(angles)], axis=1)

    monkeypatch.setattr(pretrained, "embed", embed)
    found = select([Example("the river market wallet", "x")], method="keybert", embedder=TINY_BERT)
    assert [(k.word, k.score) for k in found] == [("wallet", 1), ("market", 0.5), ("river", 1 / 3)]


def test_sentence_vectors_ignore_their_batch():
    model = pretrained.load(str(TINY_BERT), window=10)
    together = pretrained.embed(model, ["a shop", "the " * 10, "the " * 10 + "barn"])
    assert_allclose(together[0], pretrained.embed(model, ["a shop"])[0], atol=1e-5)
    assert_allclose(together[1], together[2], atol=1e-5)
    assert together[0] @ together[1] < 0.99


@pytest.mark.experiment
def test_vmask_lets_through_the_words_that_tell_the_label():
    rng = np.random.default_rng(0)
    noise = [" ".join(f"noise{n}" for n in rng.integers(40, size=12)) for _ in range(600)]
    telling = ["red", "盗窃", "blue"]
    examples = [Example(f"{text} {telling[n % 3]}", n % 3) for n, text in enumerate(noise)]
    assert [k.word for k in select(examples, method="vmask", size=1)] == telling
    odds, mask = np.array([[0.0, math.log(3), 9.0]]), np.array([[True, True, False]])
    by_hand = (math.log(0.5) + 0.75 * math.log(0.75) + 0.25 * math.log(0.25)) / 2
    assert_allclose(vmask.negative_entropy(odds, mask), [by_hand], rtol=1e-5)


@pytest.mark.parametrize("method", configs.FIELDS["keywords.method"].choices)
@pytest.mark.experiment
def test_each_method_writes_words_of_each_labels_own_texts(method, tmp_path):
    data, out = write_rows(tmp_path / "rows.csv", demo_rows()), tmp_path / "keywords.csv"
    (tmp_path / "known.txt").write_text("wallet\n")
    fields = {"method": method, "embedder": TINY_BERT, "known": tmp_path / "known.txt"}
    flags = (f"--config.keywords.{name}={value}" for name, value in fields.items())
    main.main(["keywords", f"--data={data}", f"--out={out}", *flags])
    rows = read_table(out)
    own = {e.label: "" for e in demo.generate()}
    for example in demo.generate():
        own[example.label] += example.text.lower()
    assert {row["label"] for row in rows} == set(own)
    assert all(row["keyword"] in own[row["label"]] for row in rows)
    assert {row["keyword"].isascii() for row in rows} == {True, False}


@pytest.mark.parametrize("method", configs.FIELDS["keywords.method"].choices)
def test_texts_without_words_give_no_keywords(method):
    assert (
        select([Example("?!", "a"), Example("...", "b")], method=method, embedder=TINY_BERT) == []
    )


def test_known_keywords_of_other_data_are_refused(tmp_path):
    (tmp_path / "known.txt").write_text("zebra\n")
    with pytest.raises(UserError, match="belongs to this data"):
        select(
            demo.generate()[:9], method="keybert", embedder=TINY_BERT, known=tmp_path / "known.txt"
        )
