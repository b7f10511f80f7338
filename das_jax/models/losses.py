"""The losses of both papers. Each gives one value a text.

They take logits or attention scores, never probabilities: a clamped probability leaves a
confidently wrong text with almost no gradient.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

from das_jax.models.layers import MASKED, masked_log_softmax, masked_logsumexp

_REFERENCE_FLOOR = 1e-6

cross_entropy = optax.softmax_cross_entropy_with_integer_labels


def softmax_binary_cross_entropy(
    scores: jax.Array, targets: jax.Array, mask: jax.Array
) -> jax.Array:
    """Sums `-t log p - (1 - t) log(1 - p)` over a row, for `p = softmax(scores)`. [B, N] to [B].

    A row with one real entry has p = 1 whatever its score, and costs 0.
    """
    log_p = masked_log_softmax(scores, mask)
    largest = jnp.arange(scores.shape[1]) == log_p.argmax(1, keepdims=True)
    # Only the largest p can be close to 1. Its complement is the sum of the others.
    log_others = masked_logsumexp(log_p, mask & ~largest)[:, None]
    log_not_p = jnp.where(largest, log_others, jnp.log1p(-jnp.exp(log_p) * ~largest))
    counted = mask & (mask.sum(1, keepdims=True) > 1)
    return -jnp.where(counted, jnp.where(targets, log_p, log_not_p), 0).sum(1)


def summed_binary_cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Equation 8: a binary term for each label's softmax probability. Logits are [B, M]."""
    targets = jax.nn.one_hot(labels, logits.shape[-1])
    return softmax_binary_cross_entropy(logits, targets, jnp.ones_like(logits, bool))


CLASSIFICATION = {"categorical": cross_entropy, "binary_sum": summed_binary_cross_entropy}


def adjusted_binary_cross_entropy(
    logits: jax.Array, labels: jax.Array, log_prior: jax.Array
) -> jax.Array:
    """Sums a sigmoid cross-entropy over the labels. The gold `labels` [B, K] are filled with -1.

    Each logit is adjusted by its label's prior log-odds (Menon et al. 2021), so it learns a
    likelihood ratio, and a rare label need not first outweigh its many negative texts.
    """
    targets = jax.nn.one_hot(labels, logits.shape[-1]).sum(1)
    log_odds = log_prior - jnp.log(1 - jnp.exp(log_prior) + 1e-3)  # Every text may have a label.
    return optax.sigmoid_binary_cross_entropy(logits + log_odds, targets).sum(1)


def attention_supervision(
    scores: jax.Array, keywords: jax.Array, mask: jax.Array, reduction: str
) -> jax.Array:
    """Equation 10: binary cross-entropy of attention against the keyword signal, all [B, T]."""
    total = softmax_binary_cross_entropy(scores, keywords, mask)
    return total / jnp.maximum(mask.sum(1), 1) if reduction == "mean" else total


def attention_mass(weights: jax.Array, marked: jax.Array) -> jax.Array:
    """Sums attention [..., T, heads] over the impermissible tokens [..., T]."""
    return (weights * marked[..., None]).sum(-2)


def mass_penalty(
    scores: jax.Array, marked: jax.Array, mask: jax.Array, elsewhere: jax.Array | float = MASKED
) -> jax.Array:
    """The penalty of Pruthi et al., `-log(1 - mass)`. Scores [..., T, heads] to [..., heads].

    `elsewhere` scores positions that take attention and are no tokens, such as [CLS]. A text with
    no permissible token costs 0.
    """

    def log_total(tokens: jax.Array) -> jax.Array:
        return jnp.logaddexp(masked_logsumexp(scores, tokens[..., None], axis=-2), elsewhere)

    permissible = mask & ~marked
    penalty = log_total(mask) - log_total(permissible)
    return jnp.where(permissible.any(-1, keepdims=True), penalty, 0)


def divergence(scores: jax.Array, reference: jax.Array, mask: jax.Array) -> jax.Array:
    """KL(attention || reference) for scores [B, T, heads] and reference weights [B, T]."""
    real = mask[..., None]
    new = masked_log_softmax(scores, real)
    # Training maximises this, so it needs an upper bound. The reference has no gradient to lose.
    old = masked_log_softmax(jnp.log(reference + _REFERENCE_FLOOR)[..., None], real)
    return jnp.where(real, jnp.exp(new) * (new - old), 0).sum(1)


OVER_HEADS: dict[str, Callable[..., jax.Array]] = {"mean": jnp.mean, "max": jnp.max}
