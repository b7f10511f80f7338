"""Small pieces that the modules share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

# Finite, so that a text with no tokens gives zeros and not NaN.
MASKED = -1e9

Keys = jax.Array | None  # One random key a text turns dropout on.


def dropout(x: jax.Array, keys: Keys, rate: float, site: int) -> jax.Array:
    """Drops the same features at every token of a text. `x` is [B, T, D]; None turns it off.

    Each text has its own key, so its noise does not depend on padding or on its device.
    """
    if keys is None or not rate:
        return x

    def kept(key: jax.Array) -> jax.Array:
        return jax.random.bernoulli(jax.random.fold_in(key, site), 1 - rate, (1, x.shape[-1]))

    return x * jax.vmap(kept)(keys) / (1 - rate)


def per_token(layer: Callable[[jax.Array], jax.Array], x: jax.Array) -> jax.Array:
    """`layer(x)` as one matrix product, whose gradient XLA's CPU backend computes faster."""
    return layer(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1)


def masked_softmax(scores: jax.Array, mask: jax.Array, axis: int = 1) -> jax.Array:
    """A softmax over the tokens, with weight 0 on padding. It is float32, as losses read it."""
    return jax.nn.softmax(jnp.where(mask, scores.astype(jnp.float32), MASKED), axis=axis) * mask


def cast(arrays: Any, dtype: str) -> Any:
    return jax.tree.map(lambda array: array.astype(dtype), arrays)
