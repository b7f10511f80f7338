"""Terms of the loss. Each gives one value a text."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

from das_jax.models.attention import of_label

# Weights of exactly 0 and 1 do occur: a text of one token has all the attention on it.
_EPSILON = 1e-6


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)


def summed_binary_cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Equation 8: a binary term for each label's softmax probability."""
    return _binary(jax.nn.softmax(logits), jax.nn.one_hot(labels, logits.shape[-1])).sum(-1)


CLASSIFICATION = {"categorical": cross_entropy, "binary_sum": summed_binary_cross_entropy}


def attention_supervision(
    attention: jax.Array, signal: jax.Array, mask: jax.Array, labels: jax.Array, reduction: str
) -> jax.Array:
    """Equation 10. Of label-wise `attention` [B, T, M], only the gold label's is supervised."""
    total = (_binary(of_label(attention, labels)[..., 0], signal) * mask).sum(1)
    return total / jnp.maximum(mask.sum(1), 1) if reduction == "mean" else total


def attention_mass(attention: jax.Array, marked: jax.Array) -> jax.Array:
    """Attention [..., T, heads] on the impermissible tokens [..., T], for each head."""
    return (attention * marked[..., None]).sum(-2)


def mass_penalty(attention: jax.Array, marked: jax.Array, mask: jax.Array) -> jax.Array:
    """-log(1 - mass), for each head. It is 0 where attention has no other token to go to."""
    has_choice = (mask & ~marked).any(-1, keepdims=True)
    mass = attention_mass(attention, marked & has_choice)
    return -jnp.log1p(-(1 - _EPSILON) * jnp.minimum(mass, 1))


def divergence(attention: jax.Array, reference: jax.Array, mask: jax.Array) -> jax.Array:
    """KL(attention || reference), for each head, over the tokens that are there."""

    def shares(weights: jax.Array) -> jax.Array:
        floored = weights + _EPSILON  # Or the divergence would have no upper bound.
        return floored / jnp.maximum((floored * mask[..., None]).sum(1, keepdims=True), _EPSILON)

    new, old = shares(attention), shares(reference[..., None])
    return (new * jnp.log(new / old) * mask[..., None]).sum(1)


OVER_HEADS: dict[str, Callable[..., jax.Array]] = {"mean": jnp.mean, "max": jnp.max}


def _binary(probability: jax.Array, target: jax.Array) -> jax.Array:
    squeezed = _EPSILON + (1 - 2 * _EPSILON) * probability
    return -(target * jnp.log(squeezed) + (1 - target) * jnp.log1p(-squeezed))
