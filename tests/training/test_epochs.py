import numpy as np
import pytest

from das_jax import config as configs
from das_jax.training.epochs import Epochs

LENGTHS = np.array([20] * 99 + [5000])


def kept_places(epoch, **fields):
    optim = configs.resolve(configs.load({"optim": fields}), 100).optim
    bounds = np.append(0, np.cumsum(LENGTHS))
    by_token = {"place": np.arange(bounds[-1]) - np.repeat(bounds[:-1], LENGTHS)}
    batches = Epochs(bounds, by_token, {"text": np.arange(100)}, optim, 0)(epoch)
    rows = (x for b in batches for x in zip(b["text"], b["place"], b["mask"], strict=True))
    return {text: places[mask] for text, places, mask in rows if mask.any()}


def test_the_longest_texts_are_thinned_all_over_and_anew_each_epoch():
    epochs = [kept_places(epoch) for epoch in range(1, 21)]
    assert max(len(places) for found in epochs for places in found.values()) == 16
    seen = np.concatenate([found[99] for found in epochs])
    assert len(set(seen)) > 250 and seen.mean() == pytest.approx(2500, rel=0.15)
    assert np.mean([len(x[text]) for x in epochs for text in range(99)]) == pytest.approx(14, 0.02)


def test_without_token_dropout_every_token_is_trained_on():
    assert [len(x) for _, x in sorted(kept_places(1, token_dropout=0).items())] == [*LENGTHS]
