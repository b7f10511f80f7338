import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
from builders import awkward_texts
from conftest import TINY_BERT, demo_rows, write_rows
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

from das_jax import config as configs
from das_jax import pretrained
from das_jax.cli import train
from das_jax.inference import folder
from das_jax.support.errors import UserError
from das_jax.text.tokens import Tokenizer
from experiments import bert_check


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A run whose checkpoint has since been removed, and whose texts span several windows."""
    root = tmp_path_factory.mktemp("bert")
    checkpoint = shutil.copytree(TINY_BERT, root / "checkpoint")
    fields = {
        "data.path": write_rows(root / "rows.jsonl", demo_rows(2)),
        "model": {"encoder": "bert", "window": 20},
        "text.pretrained": checkpoint,
        "data.stable_split": False,
        "optim": {"epochs": 8, "learning_rate": 0.03, "pretrained_share": 0.3},
    }
    path = train.train(configs.load(fields), root / "run")
    shutil.rmtree(checkpoint)
    return path


@pytest.fixture(scope="module")
def bert(tuned):
    return folder.load(tuned)


def test_every_layer_matches_pytorch_on_a_padded_batch():
    expected = safetensors.numpy.load_file(TINY_BERT / "pytorch.safetensors")
    states, ids = bert_check.our_states(str(TINY_BERT))
    assert_array_equal(ids, expected["ids"])
    assert_allclose(states, expected["states"], atol=1e-4)


def test_pieces_lie_in_the_users_tokens():
    pieces, texts = pretrained.load(str(TINY_BERT)).word_pieces, ["", "A  ShopZ, 盗走[SEP]"]
    tokens = Tokenizer()(texts)
    inputs = pieces.encode(texts, tokens)
    homes = [texts[1][tokens.starts[n] : tokens.ends[n]] for n in inputs.homes]
    assert homes[:6] == ["A", "ShopZ", "ShopZ", ",", "盗走", "盗走"]
    assert inputs.bounds.tolist() == [0, 0, len(homes)]
    assert not set(pieces.frame) & set(inputs.pieces[:, 0])
    assert pieces.encode(texts, tokens.cut(2)).homes.tolist() == [0, 1, 1]


@pytest.mark.experiment
def test_fine_tuning_moves_the_layers_and_keeps_the_word_pieces(tuned, bert):
    start = pretrained.load(str(TINY_BERT)).params
    assert json.loads((tuned / "history.json").read_bytes())[-1]["valid_accuracy"] > 0.85
    assert_array_equal(bert.network.params["vectors"], start["vectors"])
    before, after = (
        p["encoder"]["layers_1"]["query"]["kernel"] for p in (start, bert.network.params)
    )
    assert np.abs(after - before).max() > 0.01
    assert not any(b"checkpoint" in file.read_bytes() for file in (tuned / "model").iterdir())


@pytest.mark.experiment
@given(awkward_texts)
def test_evidence_is_by_token_and_sums_to_the_score(bert, text):
    found = bert.explain(["robbed a shop " + text])
    assert len(found.evidence) == len(found.attention) == len(found.tokens.ids)
    assert_allclose(found.bias + found.evidence.sum(), found.score, atol=2e-5)
    assert found.attention.sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.experiment
def test_a_text_is_read_past_its_first_window_whatever_its_batch(bert):
    texts = ["the " * 45 + ending for ending in ("set fire to a barn", "sold forged tickets")]
    alone = np.concatenate([bert.network.logits(bert.preprocessor([text])) for text in texts])
    assert np.abs(alone[0] - alone[1]).max() > 0.1
    assert_allclose(bert.network.logits(bert.preprocessor([*texts, ""]))[:2], alone, atol=1e-4)


def test_a_bad_checkpoint_is_named(tmp_path):
    with pytest.raises(UserError, match=r"nobody/nothing is no folder.*offline, give a folder"):
        pretrained.load("nobody/nothing")
    with pytest.raises(UserError, match="has 2 layers"):
        pretrained.load(str(TINY_BERT), layers=3)
    with pytest.raises(UserError, match=r"has no config\.json"):
        pretrained.load(str(tmp_path))
    copy = shutil.copytree(TINY_BERT, tmp_path / "copy")
    (copy / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="damaged"):
        pretrained.load(str(copy))
    (copy / "config.json").write_text('{"hidden_act": "relu"}')
    with pytest.raises(UserError, match="hidden_act 'relu'"):
        pretrained.load(str(copy))
    with pytest.raises(UserError, match="only for BERT"):
        configs.load({"text.pretrained": TINY_BERT})
