"""Encoders: word vectors [B, T, E] to states [B, T, D]. A new one is a module named in ENCODERS.

The vectors are zero on padding. The states there may be anything: pooling gives them no weight.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from das_jax.models.bert import Bert
from das_jax.models.layers import Keys, dropout, per_token
from das_jax.models.recurrence import both_directions


class Embedding(nn.Module):
    """No context at all: a token's state is its vector."""

    config: FrozenConfigDict

    def __call__(self, x: jax.Array, mask: jax.Array, keys: Keys) -> jax.Array:
        """Gives the vectors [B, T, E] as they are."""
        return x


class Conv(nn.Module):
    """`nn.Conv` of width 3 as one matrix product, whose gradient is far quicker on a CPU."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Maps [B, T, E] to the same shape."""
        width = x.shape[-1]
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (3, width, width))
        bias = self.param("bias", nn.initializers.zeros, width)
        padded = jnp.pad(x, [(0, 0), (1, 1), (0, 0)])
        windows = jnp.concatenate([padded[:, :-2], x, padded[:, 2:]], axis=-1)
        return per_token(lambda rows: rows @ kernel.reshape(-1, width), windows) + bias


class Convolution(nn.Module):
    """Residual layers that see a token and its two neighbours, so evidence stays near its word."""

    config: FrozenConfigDict

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array, keys: Keys) -> jax.Array:
        """Maps vectors [B, T, E] to states of the same shape."""
        for layer in range(self.config.layers):
            x += nn.relu(Conv()(x * mask[..., None] if layer else x))
        return x


class LSTM(nn.Module):
    """One direction's weights. The input's share of the gates is one product for all T."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Gives the share of inputs [T, B, E] in the gates, and the recurrent weights."""
        shape = (self.width, 4 * self.width)
        recurrent = self.param("recurrent", nn.initializers.lecun_normal(), shape)
        return per_token(nn.Dense(4 * self.width), x), recurrent


class BiLSTM(nn.Module):
    """Stacked bidirectional LSTM layers, the encoder of the DAS paper."""

    config: FrozenConfigDict

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array, keys: Keys) -> jax.Array:
        """Maps vectors [B, T, E] to states [B, T, 2 x hidden]."""
        for layer in range(self.config.layers):
            if layer:
                x = dropout(x, keys, self.config, site=layer)
            ahead, back = (LSTM(self.config.hidden)(x.swapaxes(0, 1)) for _ in range(2))
            both = both_directions(ahead, back, mask.T)
            x = jnp.concatenate(both, axis=-1).swapaxes(0, 1)
        return x


class SelfAttention(nn.Module):
    """Multi-head self-attention. Unlike Flax's it has no key bias, which the softmax cancels."""

    heads: int

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        """Mixes states [B, T, D] over the real tokens."""
        shape = self.heads, x.shape[-1] // self.heads
        query, key, value = (
            nn.DenseGeneral(shape, use_bias=name != "key", name=name)(x)
            for name in ("query", "key", "value")
        )
        mixed = nn.dot_product_attention(query, key, value, mask=mask[:, None, None, :])
        return nn.DenseGeneral(x.shape[-1], axis=(-2, -1), name="out")(mixed)


class Transformer(nn.Module):
    """Pre-norm layers over sinusoidal positions."""

    config: FrozenConfigDict

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array, keys: Keys) -> jax.Array:
        """Maps vectors [B, T, E] to states [B, T, hidden]."""
        width = self.config.hidden
        feature = jnp.arange(width)
        angles = jnp.arange(x.shape[1])[:, None] / 10_000 ** (feature // 2 * 2 / width)
        places = jnp.where(feature % 2, jnp.cos(angles), jnp.sin(angles))
        x = per_token(nn.Dense(width), x) + places.astype(x.dtype)
        for layer in range(self.config.layers):
            attend = SelfAttention(self.config.heads, name=f"MultiHeadDotProductAttention_{layer}")
            mixed = attend(nn.LayerNorm()(x), mask)
            x += dropout(mixed, keys, self.config, site=2 * layer + 1)
            inner = nn.gelu(per_token(nn.Dense(4 * width), nn.LayerNorm()(x)))
            x += dropout(per_token(nn.Dense(width), inner), keys, self.config, site=2 * layer + 2)
        return nn.LayerNorm()(x)


ENCODERS: dict[str, type[nn.Module]] = {
    "conv": Convolution,
    "bilstm": BiLSTM,
    "transformer": Transformer,
    "embedding": Embedding,
    "bert": Bert,
}
