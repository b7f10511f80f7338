"""The poolings that Wu et al. (2024) compare: mean, ATT, AS, w/o wb and DAS.

Equations and lines of Algorithm 1 are numbered as in that paper. `objective.py` has the loss.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from das_jax.models.layers import masked_logsumexp, masked_softmax
from das_jax.models.score_functions import Score


class Attention(NamedTuple):
    """A pooling's result. The losses read the scores, so that they can work in log space."""

    states: jax.Array  # [B, T, D]: what is pooled.
    weights: jax.Array  # [B, T, Q]: what it is pooled with.
    scores: jax.Array  # [B, T, Q]: the weights before their softmax.
    supervised: jax.Array | None = None  # [B, T, Q]: the scores that Equation 10 trains.


def attend(states: jax.Array, scores: jax.Array, mask: jax.Array) -> Attention:
    """Equation 6: weights are the softmax of `scores` [B, T, Q] over the real tokens [B, T]."""
    return Attention(states, masked_softmax(scores, mask[..., None]), scores)


def of_label(values: jax.Array, labels: jax.Array) -> jax.Array:
    """Selects each text's label from [B, T, Q], giving [B, T, 1]. One query serves every label."""
    if values.shape[-1] == 1:
        return values
    return jnp.take_along_axis(values, labels[:, None, None], axis=2)


def debiased(weights: jax.Array, temperature: float, mean: jax.Array | None = None) -> jax.Array:
    """Lines 8 and 10: weights [B, T, M] less their mean over labels, divided by `temperature`.

    `mean` [B, T, 1] is given when `weights` has only some of the labels.
    """
    return (weights - (weights.mean(-1, keepdims=True) if mean is None else mean)) / temperature


class Pooling(nn.Module):
    """Maps states [B, T, D] and their mask [B, T] to `Attention`. The base holds the queries."""

    config: FrozenConfigDict
    labels: int

    def squash(self, states: jax.Array) -> jax.Array:
        """Applies tanh to the states under the released reading, as the authors' code does."""
        return jnp.tanh(states) if self.config.scores == "tanh_states" else states

    def score(self, states: jax.Array, count: int, name: str = "queries") -> jax.Array:
        """Equation 5 for each of `count` learned queries (line 5): [B, T, D] to [B, T, count]."""
        printed = self.config.scores == "tanh_score"
        start = nn.initializers.lecun_normal(-1, -2) if printed else nn.initializers.zeros
        width = states.shape[-1]
        queries = self.param(name, start, (count, width))
        score = Score(self.config.score_function, width, width, name=f"{name}_score")
        keys = score.keys(states.reshape(-1, width))
        scores = jax.vmap(score, in_axes=(None, 1), out_axes=1)(keys, queries.T)
        if printed:  # Without the tanh, a bias would cancel in the softmax.
            scores = jnp.tanh(scores + self.param(f"{name}_bias", nn.initializers.zeros, count))
        return scores.reshape(*states.shape[:2], count)

    def shared_score(self, states: jax.Array) -> jax.Array | float:
        """Scores [B, T, 1] of a query that all labels share. The paper has none, which gives 0."""
        return self.score(states, 1, "shared") if self.config.shared_query else 0.0


class Mean(Pooling):
    """The mean of the real tokens' states."""

    def __call__(self, states: jax.Array, mask: jax.Array) -> Attention:
        """Gives every real token the same weight."""
        return attend(states, jnp.zeros_like(states[..., :1]), mask)


class ATT(Pooling):
    """Attention with one query (Equations 5 and 6)."""

    @nn.compact
    def __call__(self, states: jax.Array, mask: jax.Array) -> Attention:
        """Weighs tokens by the softmax of one query's scores."""
        states = self.squash(states)
        return attend(states, self.score(states, 1), mask)


class AS(ATT):
    """Attention supervision: ATT, with its weights also trained towards keywords (Equation 10)."""

    def __call__(self, states: jax.Array, mask: jax.Array) -> Attention:
        """Marks ATT's scores as the supervised ones."""
        attention = super().__call__(states, mask)
        return attention._replace(supervised=attention.scores)


class LabelWise(Pooling):
    """The paper's w/o wb: one supervised query a label (Equation 12, lines 4 to 7)."""

    @nn.compact
    def __call__(self, states: jax.Array, mask: jax.Array) -> Attention:
        """Weighs tokens separately for each label, with weights [B, T, M]."""
        states = self.squash(states)
        scores = self.score(states, self.labels) + self.shared_score(states)
        return attend(states, scores, mask)._replace(supervised=scores)


class DAS(Pooling):
    """De-biased attention supervision (Algorithm 1). The head does lines 12 to 15."""

    @nn.compact
    def __call__(
        self, states: jax.Array, mask: jax.Array, mean: jax.Array | None = None
    ) -> Attention:
        """Pools with de-biased weights [B, T, M], and supervises those before the subtraction."""
        states = self.squash(states)
        own, shared = self.score(states, self.labels), self.shared_score(states)  # Line 5.
        biased = attend(states, shared + own, mask)  # Line 6.
        scores = shared + debiased(biased.weights, self.config.temperature, mean)  # Lines 8, 10.
        attention = attend(states, scores, mask)._replace(supervised=biased.scores)  # 11 and 16.
        if not getattr(self.config, "empty_slot", False):  # Older models lack the field.
            return attention
        # The authors' padding scores 0 in this softmax. The slot starts as one such place a token.
        slot = self.param("slot", nn.initializers.zeros, ()) + jnp.log(mask.sum(1).clip(1))
        on_tokens = nn.sigmoid(masked_logsumexp(scores, mask[..., None]) - slot[:, None])
        return attention._replace(weights=attention.weights * on_tokens[:, None])


POOLINGS: dict[str, type[Pooling]] = {
    "plain": Mean,
    "att": ATT,
    "as": AS,
    "labelwise": LabelWise,
    "das": DAS,
}
