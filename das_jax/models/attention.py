"""Pooling: how much each token counts for each label. docs/method.md has the equations."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from das_jax.models.layers import masked_softmax
from das_jax.models.score_functions import Score

LABELWISE = ("labelwise", "das")


class Attention(NamedTuple):
    states: jax.Array  # [B, T, D]: what is pooled.
    weights: jax.Array  # [B, T, Q]: what it is pooled with.
    supervised: jax.Array  # [B, T, Q]: the weights before de-biasing.


def of_label(weights: jax.Array, labels: jax.Array) -> jax.Array:
    """Weights [B, T, Q] to each text's label's, [B, T, 1]. A lone query serves every label."""
    if weights.shape[-1] == 1:
        return weights
    return jnp.take_along_axis(weights, labels[:, None, None], axis=2)


def subtract_mean(weights: jax.Array) -> jax.Array:
    """Lines 8 and 10: removes the attention that a word gets whatever the label."""
    return weights - weights.mean(axis=-1, keepdims=True)


def debias(
    weights: jax.Array, mask: jax.Array, temperature: float, shared: jax.Array | float = 0.0
) -> jax.Array:
    """Line 11, at a temperature and on top of the shared query's scores, if there is one."""
    return masked_softmax(shared + subtract_mean(weights) / temperature, mask)


def even(mask: jax.Array) -> jax.Array:
    """The same weight on every real token."""
    return mask / jnp.maximum(mask.sum(axis=1, keepdims=True), 1)


class Pooling(nn.Module):
    config: FrozenConfigDict
    labels: int

    @nn.compact
    def __call__(self, states: jax.Array, mask: jax.Array) -> Attention:
        config, mask = self.config, mask[..., None]
        if config.pooling == "plain":
            return Attention(states, even(mask), even(mask))
        if config.scores == "tanh_states":
            states = jnp.tanh(states)
        labelwise = config.pooling in LABELWISE
        scores = self._scores("queries", self.labels if labelwise else 1, states)
        shared = self._scores("shared", 1, states) if labelwise and config.shared_query else 0.0
        weights = masked_softmax(shared + scores, mask)
        if config.pooling == "das":
            return Attention(states, debias(weights, mask, config.temperature, shared), weights)
        return Attention(states, weights, weights)

    def _scores(self, name: str, count: int, states: jax.Array) -> jax.Array:
        printed = self.config.scores == "tanh_score"
        start = nn.initializers.lecun_normal(-1, -2) if printed else nn.initializers.zeros
        width = states.shape[-1]
        queries = self.param(name, start, (count, width))
        score = Score(self.config.score_function, width, width, name=f"{name}_score")
        keys = score.keys(states.reshape(-1, width))
        # Equation 5 for each query: lines 4 to 7 of Algorithm 1.
        scores = jax.vmap(score, in_axes=(None, 1), out_axes=1)(keys, queries.T)
        if printed:  # Without the tanh, a bias would cancel in the softmax.
            scores = jnp.tanh(scores + self.param(f"{name}_bias", nn.initializers.zeros, count))
        return scores.reshape(*states.shape[:2], count)
