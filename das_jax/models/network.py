"""The one classifier: word vectors, encoder, pooling, head."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from das_jax import config as configs
from das_jax.models.attention import POOLINGS, Mean, Pooling
from das_jax.models.encoders import ENCODERS
from das_jax.models.heads import HEADS, Output, Shown
from das_jax.models.layers import Keys, cast, dropout

Marks = jax.Array | None  # [B, T]


class Network(nn.Module):
    """Word vectors, encoder, pooling and head, as the config's `model` section describes.

    `marked` says which tokens are impermissible. `muted` sets their attention to zero, and leaves
    the other weights as they are.
    """

    config: FrozenConfigDict
    vocabulary_size: int
    labels: int
    precision: str = "float32"  # The encoder's; its parameters must come through `narrowed`.

    def setup(self) -> None:
        """Declares the four parts."""
        shape = (self.vocabulary_size, self.config.width)
        self.vectors = self.param("vectors", nn.initializers.zeros, shape)
        self.encoder = ENCODERS[self.config.encoder](self.config)
        self.pooling = self.make_pooling()
        self.head = HEADS[self.config.head](self.labels)

    def make_pooling(self) -> Pooling:
        """Builds the pooling that the config names. A subclass can try another."""
        pooling = Mean if self.restricted else POOLINGS[self.config.pooling]
        return pooling(self.config, self.labels)

    @property
    def restricted(self) -> bool:
        """Whether the encoder is restricted BERT, which pools with [CLS]."""
        return configs.restricted(self.config)

    def narrowed(self, params: dict[str, Any]) -> dict[str, Any]:
        """Casts the encoder's parameters to `precision`. De-biasing needs the rest in float32."""
        return {k: cast(v, self.precision) if k == "encoder" else v for k, v in params.items()}

    def __call__(
        self, pieces: jax.Array, mask: jax.Array, keys: Keys = None, marked: Marks = None
    ) -> Output:
        """Classifies texts, given as piece ids [B, T, slots] with a mask [B, T]."""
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
        """Runs the network from word vectors [B, T, E], which attributions differentiate by."""
        marked = jnp.zeros_like(mask) if marked is None else marked
        states, from_cls = self.encode(vectors, mask, keys, marked, muted)
        return self.classify(states, mask, marked if muted else None, from_cls)

    def encode(
        self, vectors: jax.Array, mask: jax.Array, keys: Keys, marked: jax.Array, muted: bool
    ) -> tuple[jax.Array, Shown | None]:
        """Gives float32 states [B, T, D], and restricted BERT's attention from [CLS]."""
        vectors = dropout(vectors * mask[..., None], keys, self.config, site=0)
        vectors = vectors.astype(self.precision)
        if self.restricted:
            states, *from_cls = self.encoder.restricted(vectors, mask, keys, marked, muted)
            return states.astype(jnp.float32), Shown(*from_cls)
        return self.encoder(vectors, mask, keys).astype(jnp.float32), None

    def classify(
        self,
        states: jax.Array,
        mask: jax.Array,
        muted: Marks,
        from_cls: Shown | None,
        *mean: jax.Array,
    ) -> Output:
        """Pools the states, with no weight on the `muted` tokens [B, T], and applies the head."""
        attention = self.pooling(states, mask, *mean)
        if from_cls:
            return self.head(attention)._replace(kernel=None, from_cls=from_cls)
        if muted is not None:
            attention = attention._replace(weights=attention.weights * ~muted[..., None])
        return self.head(attention)
