"""Each family of encoders against PyTorch, and the frozen encoder that is made of one."""

import json
import shutil

import numpy as np
import pytest
import safetensors
from conftest import ROOT, TINY_BERT
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from das_jax import pretrained
from das_jax.config.encoders import FAMILIES
from das_jax.pretrained import hub, packing, sentences
from das_jax.support.errors import UserError
from das_jax.text.batches import Inputs
from das_jax.text.tokens import Tokenizer
from experiments import bert_check


def opened(folder, **options):
    return pretrained.load_sentence_encoder(hub.Checkpoint(str(folder)), **options)


def pieces(encoder, texts):
    return encoder.word_pieces.encode(texts, Tokenizer()(texts))


def sentence_model(folder, pooling, **general):
    shutil.copytree(TINY_BERT, folder)
    (folder / "1_Pooling").mkdir()
    contents = {
        "modules.json": [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}],
        "1_Pooling/config.json": pooling,
        "config_sentence_transformers.json": general,
        "sentence_bert_config.json": {"max_seq_length": 22},
    }
    for name, content in contents.items():
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr(sentences, "has_fast_bfloat16", lambda: False)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_matches_pytorch_padded_and_packed(family, tmp_path):
    path = ROOT / f"tests/pretrained/references/{family}.safetensors"
    with safetensors.safe_open(path, "np") as file:
        recipe, expected = json.loads(file.metadata()["recipe"]), file.get_tensor("states")
    tiny = str(bert_check.write_tiny(tmp_path / family, *recipe))
    texts = [bert_check.LONG_TEXT, "a shop"]
    assert len(expected) > 140
    assert_allclose(bert_check.our_states(tiny, texts)[0][-1], expected, atol=1e-4)
    means = np.stack([expected[:-4].mean(0), expected[-4:].mean(0)])
    found = pretrained.embed(pretrained.load(tiny), texts)
    assert_allclose(found, sentences.unit(means)[0], atol=1e-4)


@given(st.lists(st.integers(0, 1200), max_size=30), st.integers(1, 508))
def test_packing_reads_every_piece_once_in_windows_that_fit(sizes, most):
    inputs = Inputs(np.arange(10, 10 + sum(sizes))[:, None], np.cumsum([0, *sizes]))
    found = packing.windows(inputs, most, [1, 2], 3)
    assert_array_equal(found.ids[found.ids > 3], inputs.pieces[:, 0])
    assert_array_equal(found.texts[found.windows[found.own]], np.repeat(range(len(sizes)), sizes))
    assert_allclose(np.bincount(found.texts, found.shares, len(sizes)), np.sign(sizes))
    assert (found.lengths <= most + 3).all()
    rows = [row for batch in packing.batches(found.lengths) for row in batch]
    packed = np.concatenate([np.zeros(0, int), *rows])
    assert_array_equal(np.sort(packed[packed >= 0]), np.arange(len(found.ids)))
    assert sum(len(set(found.windows[row[row >= 0]])) for row in rows) == len(found.lengths)


@pytest.mark.parametrize(
    ("pooling", "prompted", "pooled"),
    [
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, False, slice(None)),
        ({"pooling_mode_cls_token": True, "include_prompt": True}, True, slice(1)),
        ({"pooling_mode": "mean", "include_prompt": False}, True, slice(2, None)),
    ],
)
def test_a_sentence_models_pooling_and_prompt_are_honoured(tmp_path, pooling, prompted, pooled):
    general = {"prompts": {"query": "the "}, "default_prompt_name": "query" if prompted else None}
    encoder = opened(sentence_model(tmp_path / "model", pooling, **general))
    states = bert_check.our_states(str(TINY_BERT), ["the " * prompted + "set fire to a barn"])[0]
    found = encoder.pooled(pieces(encoder, ["set fire to a barn"]))
    assert_allclose(found[0], states[-1, pooled].mean(0), atol=1e-2)  # Its weights are float16.
    assert encoder.shape["window"] == 20


def test_a_long_text_is_the_mean_of_its_windows_whatever_its_batch(tmp_path):
    encoder = opened(sentence_model(tmp_path / "model", {"pooling_mode": "mean"}))
    halves = ["the " * 14 + "barn", "a " * 14 + "shop"]
    alone = np.concatenate([encoder.pooled(pieces(encoder, [half])) for half in halves])
    together = encoder.pooled(pieces(encoder, ["", " ".join(halves), *halves * 40]))
    assert_allclose(together, [0 * alone[0], alone.mean(0), *[*alone] * 40], atol=1e-5)


def test_bfloat16_products_stay_close_to_float32(monkeypatch):
    texts = ["set fire to a barn", "sold forged tickets", "a shop"]
    exact = (encoder := opened(TINY_BERT)).vectors(inputs := pieces(encoder, texts))
    monkeypatch.setattr(sentences, "has_fast_bfloat16", lambda: True)
    assert 1e-6 < np.abs(opened(TINY_BERT).vectors(inputs) - exact).max() < 1e-2


def test_an_unusable_checkpoint_is_refused_before_its_weights_are_read(tmp_path):
    folder = sentence_model(tmp_path / "model", {"pooling_mode_max_tokens": True})
    (folder / "model.safetensors").unlink()
    with pytest.raises(UserError, match="pools by max_tokens"):
        opened(folder)
    (folder / "config.json").write_text('{"model_type": "t5"}')
    with pytest.raises(UserError, match=r"model_type 't5'\. Give one of bert, distilbert"):
        pretrained.load(str(folder))


def test_capitals_are_not_unknown_to_a_vocabulary_without_any(tmp_path):
    folder = shutil.copytree(TINY_BERT, tmp_path / "cased")
    definition = json.loads((folder / "tokenizer.json").read_bytes())
    definition["normalizer"]["lowercase"] = False  # As in bert-base-chinese.
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    word_pieces = pretrained.load(str(folder)).word_pieces
    assert word_pieces.ids("CT 盗 HIV") == word_pieces.ids("ct 盗 hiv")
    assert not set(word_pieces.ids("CT HIV")) & set(word_pieces.unknown)
