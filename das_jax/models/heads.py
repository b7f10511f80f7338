"""Heads: from pooled states to logits (Equation 7, lines 12 to 15 of Algorithm 1)."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from das_jax.models.attention import Attention, of_label
from das_jax.models.layers import MASKED, per_token


class Shown(NamedTuple):
    """The attention that a reader is shown, and that the deception penalty acts on."""

    weights: jax.Array  # [B, T, heads]
    scores: jax.Array  # [B, T, heads]: the weights before their softmax.
    elsewhere: jax.Array | float = MASKED  # [B, heads]: the score of [CLS] and [SEP] together.


class Output(NamedTuple):
    """The result of a forward pass."""

    logits: jax.Array  # [B, M]
    attention: Attention
    kernel: jax.Array | None  # [D, M], of a linear head.
    from_cls: Shown | None = None  # Restricted BERT's last attention from [CLS].

    def shown(self, labels: jax.Array) -> Shown:
        """Gives the attention that explains each text's label [B]."""
        own = self.attention.weights, self.attention.scores
        return self.from_cls or Shown(*(of_label(values, labels) for values in own))

    def evidence(self, direction: jax.Array) -> jax.Array | None:
        """Splits `(logits - bias) . direction` [B, M] over the tokens, if the head is linear."""
        (states, weights, *_), kernel = self.attention, self.kernel
        if kernel is None:
            return None
        if weights.shape[-1] == 1:
            return weights[..., 0] * jnp.einsum("btd,bd->bt", states, direction @ kernel.T)
        return jnp.einsum(
            "btm,bm->bt", weights * per_token(lambda x: x @ kernel, states), direction
        )


class LinearHead(nn.Module):
    """A linear head, whose logits split exactly over the tokens."""

    labels: int

    @nn.compact
    def __call__(self, attention: Attention) -> Output:
        """Computes logits [B, M] from the pooled states."""
        start = nn.initializers.variance_scaling(0.1, "fan_in", "normal")
        project = nn.Dense(self.labels, use_bias=False, kernel_init=start, name="project")
        states, weights, *_ = attention
        if weights.shape[-1] == 1:
            logits = project((weights * states).sum(axis=1))
        else:  # w . sum(a h) = sum(a (w . h)), and the right side needs no [B, M, D] product.
            logits = (weights * per_token(project, states)).sum(axis=1)
        bias = self.param("bias", nn.initializers.zeros, self.labels)
        return Output(bias + logits, attention, project.variables["params"]["kernel"])


class MLPHead(nn.Module):
    """With label-wise attention, one small network scores every label's pooled state."""

    labels: int

    @nn.compact
    def __call__(self, attention: Attention) -> Output:
        """Computes logits [B, M] from the pooled states."""
        pooled = jnp.einsum("btq,btd->bqd", attention.weights, attention.states)
        texts, queries, width = pooled.shape
        inner = nn.relu(per_token(nn.Dense(max(width // 2, 1)), pooled))
        # A bias that all labels shared would cancel in the softmax.
        logits = nn.Dense(self.labels // queries, use_bias=queries == 1)(inner)
        return Output(logits.reshape(texts, self.labels), attention, None)


HEADS: dict[str, type[nn.Module]] = {"linear": LinearHead, "mlp": MLPHead}
