"""The one classifier: word vectors, encoder, pooling, head."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from das_jax import config as configs
from das_jax.models.attention import Attention, Pooling, even, of_label
from das_jax.models.encoders import ENCODERS
from das_jax.models.layers import Keys, cast, dropout, per_token

Marks = jax.Array | None  # [B, T]


class Output(NamedTuple):
    logits: jax.Array  # [B, M]
    attention: Attention
    terms: jax.Array | None  # [B, T, M], with a linear head: logits = bias + their sum over T.
    heads: jax.Array | None = None  # [B, T, H]: restricted BERT's attention from [CLS].

    def shown(self, labels: jax.Array) -> jax.Array:
        """[B, T, heads]: the attention that explains each text's label."""
        return of_label(self.attention.weights, labels) if self.heads is None else self.heads


class LinearHead(nn.Module):
    labels: int

    @nn.compact
    def __call__(self, attention: Attention) -> Output:
        start = nn.initializers.variance_scaling(0.1, "fan_in", "normal")
        project = nn.Dense(self.labels, use_bias=False, kernel_init=start, name="project")
        # w . sum(a h) = sum(a (w . h)), and the right side needs no [B, M, D] product.
        terms = attention.weights * per_token(project, attention.states)
        bias = self.param("bias", nn.initializers.zeros, self.labels)
        return Output(bias + terms.sum(axis=1), attention, terms)


class MLPHead(nn.Module):
    """With label-wise attention, one small network scores every label's pooled state."""

    labels: int

    @nn.compact
    def __call__(self, attention: Attention) -> Output:
        pooled = jnp.einsum("btq,btd->bqd", attention.weights, attention.states)
        texts, queries, width = pooled.shape
        inner = nn.relu(per_token(nn.Dense(max(width // 2, 1)), pooled))
        logits = nn.Dense(self.labels // queries)(inner)
        return Output(logits.reshape(texts, self.labels), attention, None)


HEADS: dict[str, type[nn.Module]] = {"linear": LinearHead, "mlp": MLPHead}


class Classifier(nn.Module):
    """`config` is the `model` section. `keys`, one a text, turn dropout on.

    `marked` says which tokens are impermissible. `muted` sets their attention to zero, and leaves
    the other weights as they are.
    """

    config: FrozenConfigDict
    vocabulary_size: int
    labels: int
    precision: str = "float32"  # The encoder's; its parameters must come through `narrowed`.

    def setup(self) -> None:
        shape = (self.vocabulary_size, self.config.width)
        self.vectors = self.param("vectors", nn.initializers.zeros, shape)
        self.encoder = ENCODERS[self.config.encoder](self.config)
        self.pooling = Pooling(self.config, self.labels)
        self.head = HEADS[self.config.head](self.labels)

    @property
    def restricted(self) -> bool:
        return configs.restricted(self.config)

    def narrowed(self, params: dict[str, Any]) -> dict[str, Any]:
        """Pooling and head stay float32, as de-biasing subtracts weights that are nearly equal."""
        return {k: cast(v, self.precision) if k == "encoder" else v for k, v in params.items()}

    def __call__(
        self, pieces: jax.Array, mask: jax.Array, keys: Keys = None, marked: Marks = None
    ) -> Output:
        return self.from_vectors(self.embed(pieces), mask, keys, marked)

    def embed(self, pieces: jax.Array) -> jax.Array:
        """Piece ids [B, T, slots] to vectors [B, T, E]: their sum over its root count."""
        present = pieces > 0
        weights = present * jax.lax.rsqrt(jnp.maximum(present.sum(-1, keepdims=True), 1.0))
        # A gather a slot is faster on a CPU than one gather and a sum over slots.
        slots = range(pieces.shape[-1])
        parts = [jnp.asarray(self.vectors)[pieces[..., s]] * weights[..., s, None] for s in slots]
        return sum(parts[1:], parts[0])

    def from_vectors(
        self,
        vectors: jax.Array,
        mask: jax.Array,
        keys: Keys = None,
        marked: Marks = None,
        muted: bool = False,
    ) -> Output:
        vectors = dropout(vectors * mask[..., None], keys, self.config.dropout, site=0)
        vectors = vectors.astype(self.precision)
        marked = jnp.zeros_like(mask) if marked is None else marked
        if self.restricted:
            states, heads = cast(
                self.encoder.restricted(vectors, mask, keys, marked, muted), "float32"
            )
            weights = even(mask[..., None])
            return self.head(Attention(states, weights, weights))._replace(terms=None, heads=heads)
        attention = self.pooling(self.encoder(vectors, mask, keys).astype(jnp.float32), mask)
        if muted:
            attention = attention._replace(weights=attention.weights * ~marked[..., None])
        return self.head(attention)
