"""Small pieces that the modules share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

# Finite, so that a text with no tokens gives zeros and not NaN.
MASKED = -1e9

Keys = jax.Array | None  # One random key a text turns dropout on.


def is_off(value: float | jax.Array) -> bool:
    """Whether a setting is known to be 0. One that a sweep traces, to vary it, is not."""
    return not isinstance(value, jax.Array) and not value


def dropout(x: jax.Array, keys: Keys, config: FrozenConfigDict, site: int) -> jax.Array:
    """Applies dropout to `x` [B, T, D], by element or by channel (the same at every token).

    Each text has its own key, so its noise does not depend on padding or on its device. `site`
    numbers the place in the network.
    """
    if keys is None or is_off(config.dropout):
        return x
    shape = x.shape[1] if config.dropout_kind == "element" else 1, x.shape[-1]

    def kept(key: jax.Array) -> jax.Array:
        return jax.random.bernoulli(jax.random.fold_in(key, site), 1 - config.dropout, shape)

    return x * jax.vmap(kept)(keys) / (1 - config.dropout)


def per_token(layer: Callable[[jax.Array], jax.Array], x: jax.Array) -> jax.Array:
    """Applies `layer` to all tokens as one matrix product, which XLA differentiates faster."""
    return layer(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1)


def masked_softmax(scores: jax.Array, mask: jax.Array, axis: int = 1) -> jax.Array:
    """Computes a float32 softmax over the entries where `mask` is true; the others get 0."""
    return jax.nn.softmax(_masked(scores, mask), axis) * mask


def masked_log_softmax(scores: jax.Array, mask: jax.Array, axis: int = 1) -> jax.Array:
    """Computes the logarithm of `masked_softmax`, with `MASKED` for minus infinity."""
    return _masked(jax.nn.log_softmax(_masked(scores, mask), axis), mask)


def masked_logsumexp(scores: jax.Array, mask: jax.Array, axis: int = 1) -> jax.Array:
    """Computes log-sum-exp over the entries where `mask` is true."""
    return jax.nn.logsumexp(_masked(scores, mask), axis)


def _masked(scores: jax.Array, mask: jax.Array) -> jax.Array:
    return jnp.where(mask, scores.astype(jnp.float32), MASKED)


def cast(arrays: Any, dtype: str) -> Any:
    """Casts every array of a tree."""
    return jax.tree.map(lambda array: array.astype(dtype), arrays)
