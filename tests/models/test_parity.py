"""The released reading against the authors' model in PyTorch, with the same weights.

`python -m experiments.peers.parity` wrote the stored weights, logits, loss and gradients.
"""

from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from builders import build
from ml_collections import FrozenConfigDict
from numpy.testing import assert_allclose

from das_jax import config as configs
from das_jax.classifier.network.task import make_loss
from das_jax.classifier.output import SingleLabel
from das_jax.models.network import Network


def as_ours(stored, kind):
    """PyTorch adds two biases, whose gradients are equal. Our forget gate has a fixed 1 added."""
    own = {name.partition("/")[2]: x for name, x in stored.items() if name.startswith(kind)}
    encoder = {}
    for number, ending in enumerate(["l0", "l0_reverse", "l1", "l1_reverse"]):
        bias = own[f"encoder.bias_ih_{ending}"]
        if kind == "value":
            bias = bias + own[f"encoder.bias_hh_{ending}"] - np.repeat([0, 1, 0, 0], len(bias) // 4)
        encoder[f"LSTM_{number}"] = {
            "Dense_0": {"kernel": own[f"encoder.weight_ih_{ending}"].T, "bias": bias},
            "recurrent": own[f"encoder.weight_hh_{ending}"].T,
        }
    head = {
        "Dense_0": {"kernel": own["head.0.weight"].T, "bias": own["head.0.bias"]},
        "Dense_1": {"kernel": own["head.2.weight"].T},
    }
    parts = {"vectors": own["vectors.weight"], "pooling": {"queries": own["queries"]}}
    return parts | {"encoder": encoder, "head": head}


def test_the_released_reading_has_pytorchs_logits_loss_and_gradients():
    stored = safetensors.numpy.load_file(Path(__file__).with_name("torch_das.safetensors"))
    config = configs.resolve(configs.load("paper", {"model": {"width": 6, "hidden": 5}}), 1)
    module, params = Network(FrozenConfigDict(config.model), 20, 4), as_ours(stored, "value")
    batch = {"pieces": stored["ids"][..., None], "mask": stored["ids"] > 0}
    batch |= {"label": stored["gold"], "signal": stored["signal"]}
    loss = make_loss(module, SingleLabel(), config, [1] * 4)

    def mean_loss(params):
        return sum(loss(params, batch, None).values()).mean()

    with jax.default_matmul_precision("highest"):
        logits = jax.jit(module.apply)({"params": params}, batch["pieces"], batch["mask"]).logits
        value, gradient = jax.jit(jax.value_and_grad(mean_loss))(params)
    # The last bias is the same for every label, so ours leaves it out.
    assert_allclose(logits + stored["value/head.2.bias"], stored["logits"], atol=1e-5)
    assert_allclose(value, stored["loss"], atol=1e-5)
    for ours, theirs in zip(
        *map(jax.tree.leaves, (gradient, as_ours(stored, "gradient"))), strict=True
    ):
        assert np.abs(ours - theirs).max() < 1e-4 * np.abs(theirs).max()


def test_the_empty_slot_takes_what_as_much_padding_would_whatever_the_real_padding():
    module, params, _, batch = build(0.3, reading="released", empty_slot=True)
    params["pooling"]["slot"] = np.float32(0)
    wider = (
        np.pad(batch[x], [(0, 0), (0, 4), (0, 0)][:n]) for x, n in (("pieces", 3), ("mask", 2))
    )
    found = jax.jit(module.apply)({"params": params}, *wider)
    raised = np.exp(found.attention.scores[:, :6]) * batch["mask"][..., None]
    lengths = batch["mask"].sum(1)[:, None, None]  # Each padded place scores 0, and so adds 1.
    expected = raised / (raised.sum(1, keepdims=True) + lengths)
    assert_allclose(found.attention.weights[:, :6], expected, atol=1e-5)
    narrow = jax.jit(module.apply)({"params": params}, batch["pieces"], batch["mask"])
    assert_allclose(found.logits, narrow.logits, atol=1e-5)
