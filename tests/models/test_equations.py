"""Attention and losses against values worked out from the paper's equations."""

import math

import jax
import jax.numpy as jnp
import pytest
from ml_collections import FrozenConfigDict
from numpy.testing import assert_allclose

from das_jax import config as configs
from das_jax.models.attention import POOLINGS, attend, debiased
from das_jax.models.heads import LinearHead

# Two real tokens with states (1, 0) and (0, 1), then padding that must not matter.
STATES = jnp.array([[[1.0, 0.0], [0.0, 1.0], [9.0, 9.0]]])
MASK = jnp.array([[True, True, False]])


def pool(reading, pooling, params):
    config = configs.resolve(configs.load({"reading": reading, "model.pooling": pooling}), 1)
    params = jax.tree.map(jnp.array, params, is_leaf=lambda x: isinstance(x, list))
    return POOLINGS[pooling](FrozenConfigDict(config.model), 2).apply(
        {"params": params}, STATES, MASK
    )


def sigmoid(x):
    """The first weight of a softmax over two scores that differ by x."""
    return 1 / (1 + math.exp(-x))


def test_plain_pooling_is_the_mean_of_real_tokens():
    assert_allclose(pool("printed", "plain", {}).weights[0, :, 0], [0.5, 0.5, 0])


def test_equations_5_and_6():
    # tanh(1 + 0.5) = 0.905148 and tanh(-1 + 0.5) = -0.462117; sigmoid(1.367265) = 0.796938.
    found = pool("printed", "att", {"queries": [[1.0, -1.0]], "queries_bias": [0.5]})
    assert_allclose(found.weights[0, :, 0], [0.796938, 0.203062, 0], atol=1e-6)


def test_algorithm_1_as_printed():
    found = pool(
        "printed", "das", {"queries": [[1.0, 0.0], [0.0, 2.0]], "queries_bias": [0.0, 0.0]}
    )
    # Lines 5 and 6: a_1 = softmax(tanh 1, 0) and a_2 = softmax(0, tanh 2).
    assert_allclose(jax.nn.softmax(found.supervised[0, :2], 0)[0], [0.681700, 0.276073], atol=1e-6)
    # Lines 8 to 11: the mean is 0.478886, a_1 less it is (0.202814, -0.202814).
    assert_allclose(
        found.weights[0], [[0.600039, 0.399961], [0.399961, 0.600039], [0, 0]], atol=1e-6
    )
    # Lines 12 to 15: R_1 = (0.600039, 0.399961), and R_2 is its mirror.
    head = {
        "project": {"kernel": jnp.array([[1.0, 3.0], [2.0, -1.0]])},
        "bias": jnp.array([0.1, 0]),
    }
    logits = LinearHead(2).apply({"params": head}, found).logits
    assert_allclose(logits[0], [1.499961, 0.599844], atol=1e-5)


def test_released_reading_squashes_states_and_sharpens_the_second_softmax():
    found = pool("released", "das", {"queries": [[0.2, 0.0], [0.0, 0.0]]})
    first = sigmoid(0.2 * math.tanh(1))
    assert_allclose(found.states[0, 0], [math.tanh(1), 0], atol=1e-6)
    assert_allclose(found.weights[0, 0, 0], sigmoid((first - 0.5) / 0.05), atol=1e-5)


def test_tuned_reading_adds_the_debiased_weights_to_the_shared_scores():
    found = pool("tuned", "das", {"queries": [[1.0, 0.0], [0.0, 0.0]], "shared": [[0.0, 2.0]]})
    lead, temperature = sigmoid(-1) - sigmoid(-2), configs.READINGS["tuned"]["model.temperature"]
    expected = [sigmoid(-2 + lead / temperature), sigmoid(-2 - lead / temperature)]
    assert_allclose(found.weights[0, 0], expected, atol=1e-6)


@pytest.mark.parametrize("temperature", [1.0, 0.05])
def test_das_takes_weight_from_a_word_that_all_labels_attend_to(temperature):
    # Token 0 leads for both labels; tokens 1 and 2 each matter to one.
    weights = jnp.array([[[0.6, 0.6], [0.35, 0.05], [0.05, 0.35]]])
    assert_allclose(debiased(weights, 1)[0], [[0, 0], [0.15, -0.15], [-0.15, 0.15]], atol=1e-7)
    after = attend(STATES, debiased(weights, temperature), jnp.ones((1, 3), bool)).weights[0]
    assert (after[0] < 1 / 3).all()
    assert after.argmax(axis=0).tolist() == [1, 2]
