"""Reading a block of labels at a time changes no result."""

import jax
import numpy as np
import pytest
from builders import build
from numpy.testing import assert_allclose

from das_jax.classifier.network import passes
from das_jax.models import reading
from das_jax.models.attention import POOLINGS
from das_jax.text.batches import Padded


@pytest.mark.parametrize(
    "fields",
    [{"pooling": pooling} for pooling in POOLINGS]
    + [{"reading": name, "pooling": "das"} for name in ("printed", "released")]
    + [{"score_function": name, "pooling": "das"} for name in ("bilinear", "mlp")]
    + [{"head": "mlp", "pooling": "att"}, {"empty_slot": "true", "pooling": "das"}],
    ids=lambda fields: "-".join(fields.values()),
)
def test_blocks_of_labels_give_the_whole(fields, monkeypatch):
    module, params, _, batch = build(0.3, **fields)
    padded = Padded(batch["pieces"], batch["mask"], batch["signal"] > 0)
    label, against = batch["label"], np.arange(12) % 4 - 1

    def results():
        def both(params):
            split = passes.split(module, params, padded, label, against)
            return split, passes.inspect(module, params, padded, label)

        return jax.tree.leaves(jax.jit(both)(params))

    whole = results()
    monkeypatch.setattr(reading, "_MOST_VALUES", 1)  # Three labels, in blocks of two.
    for found, expected in zip(results(), whole, strict=True):
        assert_allclose(found, expected, atol=2e-5)
