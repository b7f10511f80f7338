"""BERT (Devlin et al. 2019) and its kin as an encoder, and restricted BERT (Pruthi et al. 2020).

DistilBERT, RoBERTa and XLM-R differ from BERT only in their weights. MPNet adds a bias by distance
to the attention scores. ModernBERT has rotary positions, local attention and its norms first.
"""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import FrozenConfigDict

from das_jax.config import encoders
from das_jax.models.layers import (
    MASKED,
    Keys,
    dropout,
    masked_log_softmax,
    masked_logsumexp,
    masked_softmax,
    per_token,
)


class Arithmetic(NamedTuple):
    """How a frozen encoder computes. The defaults are right for training."""

    bfloat16: bool = False  # Dense layers round their inputs to it, and still sum in float32.
    # Gradients take attention weights, gates and each norm's divisor as constants. The encoder is
    # then linear, so gradient x input loses nothing (Ali et al. 2022, conservative propagation).
    linearised: bool = False

    def constant(self, x: jax.Array) -> jax.Array:
        """Marks a factor that a linearised encoder does not differentiate."""
        return jax.lax.stop_gradient(x) if self.linearised else x

    def product(
        self, x: jax.Array, kernel: jax.Array, *args: object, **kwargs: object
    ) -> jax.Array:
        """Multiplies [rows, in] by [in, out], in the place of a dense layer's `dot_general`."""
        if not self.bfloat16:
            return x @ kernel
        narrow = x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)
        return jnp.dot(*narrow, preferred_element_type=jnp.float32)

    def gelu(self, x: jax.Array) -> jax.Array:
        """Computes the exact GELU."""
        return x * self.constant(0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5))


class Norm(nn.Module):
    """Layer normalisation, whose divisor `Arithmetic` may hold constant."""

    config: FrozenConfigDict
    arithmetic: Arithmetic

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Normalises the last axis, with float32 statistics."""
        centred = x - x.mean(-1, keepdims=True, dtype=jnp.float32)
        variance = jnp.square(centred).mean(-1, keepdims=True) + self.config.norm_epsilon
        normal = centred * self.arithmetic.constant(jax.lax.rsqrt(variance))
        normal *= self.param("scale", nn.initializers.ones, x.shape[-1:])
        if self.config.family != "modernbert":
            normal += self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return normal.astype(x.dtype)


class Layer(nn.Module):
    """One Transformer layer."""

    config: FrozenConfigDict
    number: int
    arithmetic: Arithmetic

    @nn.compact
    def __call__(
        self,
        x: jax.Array,
        allowed: jax.Array,
        bias: jax.Array | None,
        keys: Keys,
        muted: jax.Array | None = None,
    ) -> tuple[jax.Array, jax.Array]:
        """Gives new states and attention scores [B, heads, rows, T], under `allowed` [B, rows, T].

        `bias` [heads, T, T] is added to the scores. With `muted` [B, T], only [CLS] gets a new
        state, and takes nothing from those positions.
        """
        config, arithmetic = self.config, self.arithmetic
        residual = x if muted is None else x[:, :1]

        def norm(name: str, values: jax.Array) -> jax.Array:
            return Norm(config, arithmetic, name=name)(values)

        def dropped(values: jax.Array, site: int) -> jax.Array:
            return dropout(values, keys, config, site=2 * self.number + site)

        if config.family == "modernbert":
            x = norm("mix_norm", x) if self.number else x  # The vectors were just normalised.
            mixed, scores = self._attend(x, allowed, bias, muted)
            x = residual + dropped(mixed, 1)
            normal = norm("norm", x)
            inner, gate = (self._dense(name, normal, config.hidden) for name in ("inner", "gate"))
            gated = arithmetic.constant(arithmetic.gelu(inner)) * gate
            return x + dropped(self._dense("outer", gated, config.width), 2), scores
        mixed, scores = self._attend(x, allowed, bias, muted)
        x = norm("mix_norm", residual + dropped(mixed, 1))
        inner = arithmetic.gelu(self._dense("inner", x, config.hidden))
        return norm("norm", x + dropped(self._dense("outer", inner, config.width), 2)), scores

    def _dense(self, name: str, x: jax.Array, size: int) -> jax.Array:
        # A key's bias would cancel in the softmax.
        has_bias = name != "key" and self.config.family != "modernbert"
        layer = nn.Dense(size, use_bias=has_bias, dot_general=self.arithmetic.product, name=name)
        return per_token(layer, x)

    def _attend(
        self, x: jax.Array, allowed: jax.Array, bias: jax.Array | None, muted: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        """Multi-head self-attention, and its scores."""
        config = self.config

        def by_head(name: str, values: jax.Array) -> jax.Array:
            found = self._dense(name, values, config.width)
            return found.reshape(*values.shape[:2], config.heads, -1)

        key, value = by_head("key", x), by_head("value", x)
        if muted is not None:
            x, allowed, value = x[:, :1], allowed[:, :1], value * ~muted[..., None, None]
        query = by_head("query", x)
        if config.family == "modernbert":
            is_local = self.number % encoders.GLOBAL_EVERY > 0
            base = encoders.LOCAL_ROTARY_BASE if is_local else encoders.GLOBAL_ROTARY_BASE
            query, key = _rotated(query, base), _rotated(key, base)
            if is_local:
                far = jnp.abs(_offsets(key.shape[1])) > encoders.LOCAL_WINDOW // 2
                bias = MASKED * far[None]
        scores = jnp.einsum("bqhd,bkhd->bhqk", query * query.shape[-1] ** -0.5, key)
        if bias is not None:
            scores += bias[:, : x.shape[1]]
        weights = self.arithmetic.constant(masked_softmax(scores, allowed[:, None], axis=-1))
        mixed = jnp.einsum("bhqk,bkhd->bqhd", weights.astype(x.dtype), value)
        return self._dense("mix", mixed.reshape(x.shape), config.width), scores


class Bert(nn.Module):
    """Gives the states of a text's own pieces, without [CLS] and [SEP].

    A text longer than `config.window` is read in windows of that length.
    """

    config: FrozenConfigDict
    arithmetic: Arithmetic = Arithmetic()

    def setup(self) -> None:
        """Declares the position vectors, those of [CLS] and [SEP], and the layers."""
        config, zeros = self.config, nn.initializers.zeros
        self.frame = self.param("frame", zeros, (2, config.width))
        self.norm = Norm(config, self.arithmetic)
        self.layers = [Layer(config, number, self.arithmetic) for number in range(config.layers)]
        if config.family == "modernbert":
            self.final_norm = Norm(config, self.arithmetic)
        else:
            self.positions = self.param("positions", zeros, (config.window + 2, config.width))
        if config.family == "mpnet":
            shape = encoders.DISTANCE_BUCKETS, config.heads
            self.by_distance = self.param("by_distance", zeros, shape)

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
            framed, places, allowed = self._start(x, mask, marked)
            (*_, state), scores = self.stack(framed, places, allowed, keys, _framed(marked) & muted)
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
        return self.stack(*self._start(x, mask, marked), keys)[0]

    def stack(
        self,
        x: jax.Array,
        places: jax.Array,
        allowed: jax.Array,
        keys: Keys = None,
        muted: jax.Array | None = None,
    ) -> tuple[list[jax.Array], jax.Array]:
        """Runs the layers on vectors [B, T, D] that include [CLS] and [SEP].

        A row may hold several texts end to end: `places` [B, T] counts within each, and `allowed`
        [B, T, T] keeps them apart. Gives `every_layer`'s states, and the last attention scores.
        """
        family, bias = self.config.family, None
        if family != "modernbert":
            x += jnp.asarray(self.positions)[places]
        if family == "mpnet":
            bias = jnp.asarray(self.by_distance).T[:, _distance_buckets(x.shape[1])]
        states = [self.norm(x)]
        for layer in self.layers:
            own = muted if layer is self.layers[-1] else None
            state, scores = layer(states[-1], allowed, bias, keys, own)
            states.append(state)
        if family == "modernbert":
            states[-1] = self.final_norm(states[-1])
        return states, scores

    def _start(
        self, x: jax.Array, mask: jax.Array, marked: jax.Array | None
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The vectors with [CLS] and [SEP], their places, and which may attend to which.

        With `marked`, pieces attend within their own group, and only [CLS] attends to [CLS].
        """
        place, closing = jnp.arange(x.shape[1] + 2), mask.sum(axis=1, keepdims=True) + 1
        x = jnp.pad(x * mask[..., None], ((0, 0), (1, 1), (0, 0))).at[:, 0].set(self.frame[0])
        x += (place == closing)[..., None] * self.frame[1]
        allowed = (place <= closing)[:, None]
        if marked is not None:
            together = _framed(marked)[:, :, None] == _framed(marked)[:, None]
            allowed &= (together & (place > 0)) | (place == 0)[:, None]
        return x, place, allowed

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


def _offsets(length: int) -> np.ndarray:
    """[T, T]: how far each key lies after each query."""
    return np.arange(length) - np.arange(length)[:, None]


def _rotated(x: jax.Array, base: float) -> jax.Array:
    """Rotary positions (Su et al. 2021) for queries or keys [B, T, heads, d]."""
    half = x.shape[-1] // 2
    angles = np.arange(x.shape[1])[:, None, None] * base ** (-np.arange(half) / half)
    cos, sin = (jnp.asarray(turn(angles), x.dtype) for turn in (np.cos, np.sin))
    first, second = x[..., :half], x[..., half:]
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def _distance_buckets(length: int) -> np.ndarray:
    """[T, T]: MPNet's bucket of each offset, exact below 8 and then in half octaves up to 128."""
    offsets, half = _offsets(length), encoders.DISTANCE_BUCKETS // 2
    edges = [*range(1, 8), *8 * 2 ** (np.arange(8) / 2)]
    return np.searchsorted(edges, np.abs(offsets), side="right") + half * (offsets > 0)
