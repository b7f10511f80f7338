"""BERT (Devlin et al. 2019) as an encoder, and its restricted form (Pruthi et al. 2020)."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from das_jax.models.layers import (
    Keys,
    dropout,
    masked_log_softmax,
    masked_logsumexp,
    masked_softmax,
    per_token,
)


def _norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-12, use_fast_variance=False, name=name)


class Layer(nn.Module):
    """One Transformer layer of BERT, with the norm after each residual."""

    config: FrozenConfigDict
    number: int

    @nn.compact
    def __call__(
        self, x: jax.Array, allowed: jax.Array, keys: Keys, muted: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array]:
        """Gives new states and attention scores [B, heads, rows, T], under `allowed` [B, rows, T].

        With `muted` [B, T], only [CLS] gets a new state, and takes nothing from those positions.
        """
        config, width = self.config, x.shape[-1]

        def dense(name: str, values: jax.Array, size: int = width) -> jax.Array:
            # A key's bias would cancel in the softmax.
            return per_token(nn.Dense(size, use_bias=name != "key", name=name), values)

        def by_head(name: str, values: jax.Array) -> jax.Array:
            return dense(name, values).reshape(*values.shape[:2], config.heads, -1)

        key, value = by_head("key", x), by_head("value", x)
        if muted is not None:
            x, allowed, value = x[:, :1], allowed[:, :1], value * ~muted[..., None, None]
        query = by_head("query", x)
        scores = jnp.einsum("bqhd,bkhd->bhqk", query * query.shape[-1] ** -0.5, key)
        weights = masked_softmax(scores, allowed[:, None], axis=-1)
        mixed = jnp.einsum("bhqk,bkhd->bqhd", weights.astype(x.dtype), value)
        mixed = dense("mix", mixed.reshape(x.shape))
        x = _norm("mix_norm")(x + dropout(mixed, keys, config, site=2 * self.number + 1))
        outer = dense("outer", nn.gelu(dense("inner", x, config.hidden), approximate=False))
        outer = dropout(outer, keys, config, site=2 * self.number + 2)
        return _norm("norm")(x + outer), scores


class Bert(nn.Module):
    """Gives the states of a text's own pieces, without [CLS] and [SEP].

    A text longer than `config.window` is read in windows of that length.
    """

    config: FrozenConfigDict

    def setup(self) -> None:
        """Declares the position vectors, those of [CLS] and [SEP], and the layers."""
        config, zeros = self.config, nn.initializers.zeros
        self.frame = self.param("frame", zeros, (2, config.width))
        self.positions = self.param("positions", zeros, (config.window + 2, config.width))
        self.norm = _norm("norm")
        self.layers = [Layer(config, number) for number in range(config.layers)]

    def __call__(self, x: jax.Array, mask: jax.Array, keys: Keys) -> jax.Array:
        """Maps word-piece vectors [B, T, D] to the last layer's states [B, T, D]."""

        def read(keys: Keys, x: jax.Array, mask: jax.Array) -> list[jax.Array]:
            return [self.every_layer(x, mask, keys)[-1][:, 1:-1]]

        return self._by_window(read, keys, x, mask)[0]

    def restricted(
        self, x: jax.Array, mask: jax.Array, keys: Keys, marked: jax.Array, muted: bool
    ) -> list[jax.Array]:
        """Reads the two groups of pieces apart, and gives what the last layer's [CLS] row holds.

        That is each piece's [CLS] state [B, T, D], the weights and log-weights on the pieces
        [B, T, heads], and the log-weight on [CLS] and [SEP] [B, heads]. Windows count by length.
        """

        def read(keys: Keys, x: jax.Array, mask: jax.Array, marked: jax.Array) -> list[jax.Array]:
            state, allowed = self._start(x, mask, marked)
            for layer in self.layers[:-1]:
                state, _ = layer(state, allowed, keys)
            state, scores = self.layers[-1](state, allowed, keys, _framed(marked) & muted)
            logs = masked_log_softmax(scores[:, :, 0].mT, allowed[:, 0, :, None])
            own = logs[:, 1:-1] + _log_length(mask)
            # Repeated at each piece, so that a sum over pieces weighs windows by their length.
            frame = masked_logsumexp(logs, ~_framed(mask)[..., None])[:, None]
            return [jnp.broadcast_to(state, x.shape), own, jnp.broadcast_to(frame, own.shape)]

        states, *parts = self._by_window(read, keys, x, mask, marked & mask)
        own, frame = (part - _log_length(mask) for part in parts)
        real = mask[..., None]
        return [states, jnp.exp(own) * real, own, masked_logsumexp(frame, real)]

    def every_layer(
        self, x: jax.Array, mask: jax.Array, keys: Keys = None, marked: jax.Array | None = None
    ) -> list[jax.Array]:
        """States [B, T + 2, D] before each layer and after the last, with [CLS] and [SEP]."""
        first, allowed = self._start(x, mask, marked)
        states = [first]
        for layer in self.layers:
            states.append(layer(states[-1], allowed, keys)[0])
        return states

    def _start(
        self, x: jax.Array, mask: jax.Array, marked: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        """The first states, and which position may attend to which.

        With `marked`, pieces attend within their own group, and only [CLS] attends to [CLS].
        """
        place, closing = jnp.arange(x.shape[1] + 2), mask.sum(axis=1, keepdims=True) + 1
        x = jnp.pad(x * mask[..., None], ((0, 0), (1, 1), (0, 0))).at[:, 0].set(self.frame[0])
        x += (place == closing)[..., None] * self.frame[1] + self.positions[: len(place)]
        allowed = (place <= closing)[:, None]
        if marked is not None:
            together = _framed(marked)[:, :, None] == _framed(marked)[:, None]
            allowed &= (together & (place > 0)) | (place == 0)[:, None]
        return self.norm(x), allowed

    def _by_window(
        self, read: Callable[..., list[jax.Array]], keys: Keys, *arrays: jax.Array
    ) -> list[jax.Array]:
        """Applies `read` to each window of arrays [B, T, ...], and joins what it gives."""
        (texts, length), window = arrays[0].shape[:2], self.config.window
        whole, parts = length - length % window, []
        for part, size in (slice(whole), window), (slice(whole, length), length - whole):
            if count := size and arrays[0][:, part].shape[1] // size:
                own = keys if keys is None else jnp.repeat(keys, count)
                found = read(own, *(x[:, part].reshape(-1, size, *x.shape[2:]) for x in arrays))
                parts.append([x.reshape(texts, -1, x.shape[-1]) for x in found])
        return [jnp.concatenate(each, axis=1) for each in zip(*parts, strict=True)]


def _framed(marked: jax.Array) -> jax.Array:
    return jnp.pad(marked, ((0, 0), (1, 1)))


def _log_length(mask: jax.Array) -> jax.Array:
    return jnp.log(jnp.maximum(mask.sum(1), 1))[:, None, None]
