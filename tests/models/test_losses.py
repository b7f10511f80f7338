"""Each loss against values and gradients worked out by hand, at ordinary and extreme logits."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from das_jax.models import losses

FIRST, REAL = jnp.array([0]), jnp.array([[True, True, True, False]])


def value_and_gradient(loss, scores):
    value, gradient = jax.value_and_grad(lambda x: loss(x[None]).sum())(jnp.array(scores, float))
    return np.array([value, *gradient])


def test_classification_losses():
    logits = jnp.log(jnp.array([[0.7, 0.2, 0.1]]))
    assert_allclose(losses.cross_entropy(logits, FIRST), [-math.log(0.7)], rtol=1e-5)
    equation_8 = -math.log(0.7 * 0.8 * 0.9)
    assert_allclose(losses.summed_binary_cross_entropy(logits, FIRST), [equation_8], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "logits", "expected"),
    [
        ("categorical", [-50, 50], [100, -1, 1]),
        ("categorical", [50, -50], [0, 0, 0]),
        # With two labels Equation 8 is twice the cross-entropy.
        ("binary_sum", [-50, 50], [200, -2, 2]),
        ("binary_sum", [50, -50], [0, 0, 0]),
        # -log p_0 = 100, and -log(1 - p_1) = 100 - log 2 pulls both other logits up by a half.
        ("binary_sum", [-50, 50, -50], [200 - math.log(2), -1.5, 2, -0.5]),
    ],
)
def test_classification_at_extreme_logits(name, logits, expected):
    found = value_and_gradient(lambda x: losses.CLASSIFICATION[name](x, FIRST), logits)
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(("reduction", "divisor"), [("sum", 1), ("mean", 3)])
def test_equation_10(reduction, divisor):
    def loss(scores):
        return losses.attention_supervision(scores, jnp.array([[1, 0, 1, 1]]), REAL, reduction)

    ordinary = loss(jnp.log(jnp.array([[0.5, 0.3, 0.2, 7]])))
    assert_allclose(ordinary, [-math.log(0.5 * 0.7 * 0.2) / divisor], rtol=1e-5)
    # Two keywords cost 100 each, and the other token 100 - log 2.
    expected = np.array([300 - math.log(2), -1.5, 3, -1.5, 0]) / divisor
    assert_allclose(value_and_gradient(loss, [-50, 50, -50, 50]), expected, atol=1e-4)
    # Two keywords share the attention, and each costs log 2.
    expected = np.array([2 * math.log(2), 0, 0, 0, 0]) / divisor
    assert_allclose(value_and_gradient(loss, [50, -50, 50, 0]), expected, atol=1e-4)


@pytest.mark.parametrize("tokens", [0, 1])
def test_a_text_that_leaves_attention_no_choice_costs_nothing(tokens):
    mask = jnp.arange(2)[None] < tokens
    for loss in (
        lambda x: losses.attention_supervision(x, jnp.zeros((1, 2)), mask, "sum"),
        lambda x: losses.mass_penalty(x[..., None], mask, mask),
        lambda x: losses.divergence(x[..., None], jnp.ones((1, 2)), mask),
    ):
        assert not value_and_gradient(loss, [3, 50]).any()


def test_the_mass_penalty():
    marked = jnp.array([[True, True, False, False]])
    heads = jnp.log(jnp.array([[[0.5, 0.1], [0.25, 0.1], [0.25, 0.8], [9, 9]]]))
    assert_allclose(losses.mass_penalty(heads, marked, REAL), -np.log([[0.25, 0.8]]), rtol=1e-5)
    # [CLS] takes as much attention as all tokens, which halves the mass.
    halved = losses.mass_penalty(heads, marked, REAL, 0.0)
    assert_allclose(halved, -np.log([[0.625, 0.9]]), rtol=1e-5)

    def loss(scores):
        return losses.mass_penalty(scores[..., None], marked, REAL)

    assert_allclose(value_and_gradient(loss, [50, -50, -50, 50]), [100, 1, 0, -1, 0], atol=1e-4)
    assert_allclose(value_and_gradient(loss, [-50, -50, 50, 50]), 0, atol=1e-6)


def test_the_divergence_from_the_reference():
    def loss(scores):  # A dropped token had the rest of the reference's attention.
        return losses.divergence(scores[..., None], jnp.array([[0.2, 0.2, 0.4, 0]]), REAL)

    ordinary = loss(jnp.log(jnp.array([[0.5, 0.25, 0.25, 9]])))
    assert_allclose(ordinary, [[0.5 * math.log(2) + 0.25 * math.log(0.5)]], rtol=1e-4)
    # With p = (1/2, 0, 1/2) and q = (1/4, 1/4, 1/2), the gradient is p (log(p / q) - KL).
    quarter = math.log(2) / 4
    expected = [2 * quarter, quarter, 0, -quarter, 0]
    assert_allclose(value_and_gradient(loss, [50, -50, 50, 50]), expected, atol=1e-4)
