import inspect
import re

import jax
import numpy as np
import optax
import pytest
from builders import build
from ml_collections import FrozenConfigDict
from numpy.testing import assert_allclose

from das_jax import config as configs
from das_jax.models import losses
from das_jax.models.attention import POOLINGS
from das_jax.models.encoders import ENCODERS
from das_jax.models.heads import HEADS
from das_jax.models.layers import dropout
from das_jax.models.network import Network
from das_jax.text import vectors
from das_jax.training.step import initial_state, make_step


def is_slow(encoder, pooling):
    return encoder in ("bilstm", "transformer", "bert") and pooling != "das"


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"encoder": e, "pooling": p}, marks=[pytest.mark.experiment] * is_slow(e, p))
        for e in ENCODERS
        for p in POOLINGS
    ]
    + [{"reading": r, "pooling": p} for r in ("printed", "released") for p in ("as", "das")]
    + [{"score_function": f, "pooling": "das"} for f in ("scaled_dot", "bilinear", "mlp")],
    ids=lambda fields: "-".join(fields.values()),
)
def test_every_setting_learns_and_moves_every_parameter(fields):
    _, params, loss, batch = build(**fields)
    optimiser = optax.adam(0.03)
    step, state = make_step(loss, optimiser, 12, seed=0), initial_state(params, optimiser)
    for _ in range(80):
        state, tally = step(state, batch)
    terms = tally.read()[2]
    assert terms["classification"] / 12 < 0.3  # Guessing gives 1.1.
    assert ("supervision" in terms) == (fields["pooling"] in ("as", "labelwise", "das"))
    moved = jax.tree.map(lambda a, b: bool((a != b).any()), params, state.params)
    assert [jax.tree_util.keystr(k) for k, v in jax.tree.leaves_with_path(moved) if not v] == []


@pytest.mark.parametrize("encoder", ["transformer", "bert"])
def test_no_parameter_moves_by_rounding_alone(encoder):
    """Adam would take full steps on the rounding noise of a gradient that is truly zero."""
    _, params, loss, batch = build(0.3, encoder=encoder, reading="released")
    gradient = jax.jit(jax.grad(lambda p: sum(loss(p, batch, None).values()).sum()))(params)
    leaves = jax.tree.leaves_with_path(gradient)
    assert [jax.tree_util.keystr(k) for k, x in leaves if np.abs(x).max() < 1e-4] == []


@pytest.mark.parametrize(("kind", "same_at_every_token"), [("channel", True), ("element", False)])
def test_dropout_keeps_the_mean_and_ignores_padding(kind, same_at_every_token):
    config = FrozenConfigDict({"dropout": 0.4, "dropout_kind": kind})
    keys = jax.random.split(jax.random.key(0), 200)
    short, long = (np.asarray(dropout(np.ones((200, n, 50)), keys, config, 0)) for n in (5, 9))
    assert (short == long[:, :5]).all() and (long == long[:, :1]).all() == same_at_every_token
    assert [(long == 0).mean(), long.mean()] == pytest.approx([0.4, 1], abs=0.02)


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("reading", configs.READINGS)
def test_output_ignores_padding_and_batch_mates(encoder, reading):
    module, params, _, batch = build(0.3, encoder=encoder, reading=reading, layers=2)
    apply = jax.jit(module.apply)
    mask = np.pad(batch["mask"], ((0, 1), (0, 5)))  # The added row is an empty text.
    pieces = np.where(mask[..., None], np.pad(batch["pieces"], ((0, 1), (0, 5), (0, 0))), 7)
    together = apply({"params": params}, pieces, mask)
    row = mask[:-1].sum(1).argmin()
    own = np.s_[row : row + 1, : mask[row].sum()]
    alone = apply({"params": params}, pieces[own], mask[own])
    assert_allclose(together.logits[row], alone.logits[0], atol=2e-4)
    assert_allclose(together.attention.weights[own], alone.attention.weights, atol=1e-4)
    assert_allclose(together.attention.weights.sum(1)[:-1], 1, atol=1e-5)
    assert np.isfinite(together.logits).all()


@pytest.mark.parametrize("reading", configs.READINGS)
def test_supervision_reaches_only_the_gold_labels_query_and_the_encoder(reading):
    _, params, loss, batch = build(0.3, reading=reading)
    batch["label"][:] = 1
    gradient = jax.jit(jax.grad(lambda p: loss(p, batch, None)["supervision"].sum()))(params)
    assert np.abs(gradient["pooling"]["queries"]).any(axis=1).tolist() == [False, True, False]
    assert all(np.any(leaf) for leaf in jax.tree.leaves(gradient["encoder"]))
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(gradient["head"]))


def test_the_forward_pass_never_sees_the_gold_label():
    arguments = list(inspect.signature(Network.__call__).parameters)[1:]
    assert arguments == ["pieces", "mask", "keys", "marked"]
    _, params, loss, batch = build(0.3)
    # Were the logits to follow the label, the three labels' probabilities would not sum to 1.
    each = [loss(params, batch | {"label": np.full(12, label)}, None) for label in range(3)]
    assert_allclose(sum(np.exp(-terms["classification"]) for terms in each), 1, atol=1e-5)


def test_the_config_offers_exactly_what_the_tables_hold():
    tables = {
        "model.encoder": ENCODERS,
        "model.pooling": POOLINGS,
        "model.head": HEADS,
        "text.vectors": vectors.METHODS,
        "loss.classification": losses.CLASSIFICATION,
        "reading": configs.READINGS,
    }
    for name, table in tables.items():
        assert set(configs.FIELDS[name].choices) == set(table)


def gradient_and_terms(loss, params, batch, **options):
    """Through the product's step, with an optimiser whose update is the gradient."""
    optimiser = optax.sgd(-1.0)
    state, tally = make_step(loss, optimiser, 12, 0, **options)(
        initial_state(params, optimiser), batch
    )
    change = jax.tree.map(lambda new, old: np.ravel(new - old), state.params, params)
    return np.concatenate(jax.tree.leaves(change)), np.asarray(tally.values)


@pytest.mark.parametrize("parts", [5, 40])
def test_micro_batches_give_the_gradient_of_the_whole_batch(parts):
    _, params, loss, batch = build(0.3, dropout=0.3)
    whole, terms = gradient_and_terms(loss, params, batch)
    summed, own = gradient_and_terms(loss, params, batch, micro_batches=parts)
    assert_allclose(summed, whole, atol=1e-5)
    assert own == pytest.approx(terms, rel=1e-5)


@pytest.mark.experiment
@pytest.mark.parametrize("encoder", ENCODERS)
def test_bfloat16_narrows_the_encoder_and_not_the_loss(encoder):
    _, params, loss, batch = build(0.3, encoder=encoder)
    narrow = build(0.3, encoder=encoder, precision="bfloat16")[2]
    (exact, terms), (rough, own) = (gradient_and_terms(x, params, batch) for x in (loss, narrow))
    assert rough.dtype == own.dtype == np.float32
    assert own == pytest.approx(terms, rel=0.02)
    assert 0 < np.linalg.norm(rough - exact) < 0.1 * np.linalg.norm(exact)
    keys = jax.random.split(jax.random.key(0), 12)
    products = re.findall(
        r"(\w+)\[[\d,]*\] = (?:dot|conv)_general", str(jax.make_jaxpr(narrow)(params, batch, keys))
    )
    assert products.count("f32") == 3  # The two kinds of query, and the head.
