"""A BiGRU encoder and a GRU decoder with attention (Bahdanau et al. 2015).

Shapes: S source positions, T output steps, H the size of a GRU, V target words.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from das_jax.models.layers import Keys, dropout, masked_log_softmax, per_token
from das_jax.models.score_functions import Score

PADDING, START, END, UNKNOWN = range(4)


class Memory(NamedTuple):
    """What the decoder attends to."""

    states: jax.Array  # [B, S, 2H]
    keys: jax.Array  # [B, S, H]
    mask: jax.Array  # [B, S]


def gru_step(state: jax.Array, from_input: jax.Array, recurrent: jax.Array) -> jax.Array:
    """Computes a GRU's next state [B, H], given the input's share of the gates [B, 3H]."""
    reset, update, new = jnp.split(from_input, 3, axis=-1)
    own_reset, own_update, own_new = jnp.split(state @ recurrent, 3, axis=-1)
    candidate = jnp.tanh(new + nn.sigmoid(reset + own_reset) * own_new)
    return candidate + nn.sigmoid(update + own_update) * (state - candidate)


class GRU(nn.Module):
    """One direction of the encoder."""

    width: int
    reverse: bool

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Maps inputs [S, B, E] to the last state [B, width], and all states [S, B, width]."""
        shape = (self.width, 3 * self.width)
        recurrent = self.param("recurrent", nn.initializers.lecun_normal(), shape)

        def step(state: jax.Array, inputs: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
            state = jnp.where(inputs[1], gru_step(state, inputs[0], recurrent), state)
            return state, state

        gates = per_token(nn.Dense(3 * self.width), x)
        start = jnp.zeros_like(gates[0, :, : self.width])
        return jax.lax.scan(step, start, (gates, mask[..., None]), reverse=self.reverse)


class Seq2Seq(nn.Module):
    """The encoder-decoder. `config` is the `model` section; `attention` may be uniform or none."""

    config: FrozenConfigDict
    attention: str
    source_words: int
    target_words: int

    def setup(self) -> None:
        """Declares the encoder's and the decoder's parameters."""
        width, hidden, start = self.config.width, self.config.hidden, nn.initializers.lecun_normal()
        vectors = nn.initializers.normal(0.5)
        self.source_vectors = self.param("source_vectors", vectors, (self.source_words, width))
        self.target_vectors = self.param("target_vectors", vectors, (self.target_words, width))
        self.directions = [GRU(hidden, reverse) for reverse in (False, True)]
        self.bridge = nn.Dense(hidden)
        self.score = Score(self.config.score_function, 2 * hidden, hidden)
        self.of_word = nn.Dense(3 * hidden)
        self.of_context = self.param("of_context", start, (2 * hidden, 3 * hidden))
        self.recurrent = self.param("recurrent", start, (hidden, 3 * hidden))
        self.readout, self.output = nn.Dense(width), nn.Dense(self.target_words)

    def __call__(
        self, source: jax.Array, target: jax.Array, keys: Keys = None
    ) -> tuple[jax.Array, jax.Array]:
        """Gives logits [B, T, V] and log-attention [B, T, S] under teacher forcing."""
        state, memory = self.encode(source, keys)
        before = jnp.pad(target[:, :-1], ((0, 0), (1, 0)), constant_values=START)
        words = dropout(jnp.asarray(self.target_vectors)[before], keys, self.config, site=1)

        def step(state: jax.Array, from_word: jax.Array) -> tuple[jax.Array, tuple]:
            found = self.step(memory, state, from_word)
            return found[0], found

        _, found = jax.lax.scan(step, state, per_token(self.of_word, words.swapaxes(0, 1)))
        states, contexts, log_weights = (x.swapaxes(0, 1) for x in found)
        return self.logits(states, contexts, words, keys), log_weights

    def encode(self, source: jax.Array, keys: Keys = None) -> tuple[jax.Array, Memory]:
        """The decoder's first state, and what it can attend to."""
        words = dropout(jnp.asarray(self.source_vectors)[source], keys, self.config, site=0)
        mask = source != PADDING
        both = [direction(words.swapaxes(0, 1), mask.T) for direction in self.directions]
        last, states = (jnp.concatenate(parts, axis=-1) for parts in zip(*both, strict=True))
        states = states.swapaxes(0, 1)
        return jnp.tanh(self.bridge(last)), Memory(states, per_token(self.score.keys, states), mask)

    def step(self, memory: Memory, state: jax.Array, from_word: jax.Array) -> tuple[jax.Array, ...]:
        """Takes one decoder step: the next state, its context, and the log-attention [B, S]."""
        learned, attended = self.attention == "learned", memory.mask & (self.attention != "none")
        scores = jax.vmap(self.score)(memory.keys, state) if learned else jnp.zeros(attended.shape)
        log_weights = masked_log_softmax(scores, attended)
        context = (jnp.exp(log_weights)[..., None] * memory.states).sum(axis=1).astype(state.dtype)
        state = gru_step(state, from_word + context @ self.of_context, self.recurrent)
        return state, context, log_weights

    def logits(
        self, states: jax.Array, contexts: jax.Array, words: jax.Array, keys: Keys = None
    ) -> jax.Array:
        """Computes the next word's logits [..., V] from a state, its context and the last word."""
        # Through the width of a word vector, as the product with V is most of the work.
        joined = per_token(self.readout, jnp.concatenate([states, contexts, words], axis=-1))
        joined = dropout(joined, keys, self.config, site=2)
        return per_token(self.output, joined).astype(jnp.float32)


def decode(bound: Seq2Seq, source: jax.Array, steps: int) -> tuple[jax.Array, jax.Array]:
    """Greedy words [B, steps] and their attention [B, steps, S]. It stops when every row has."""
    first, memory = bound.encode(source)

    def step(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        at, state, word, ended, output, attention = carry
        vector = jnp.asarray(bound.target_vectors)[word]
        state, context, logs = bound.step(memory, state, bound.of_word(vector))
        best = END + bound.logits(state, context, vector)[:, END:].argmax(-1)
        word = jnp.where(ended, PADDING, best)
        output, attention = output.at[:, at].set(word), attention.at[:, at].set(jnp.exp(logs))
        return at + 1, state, word, ended | (word == END), output, attention

    rows, length = source.shape
    empty = jnp.zeros((rows, steps), jnp.int32), jnp.zeros((rows, steps, length))
    start: Any = (jnp.int32(0), first, jnp.full(rows, START), source[:, 0] == PADDING, *empty)
    output, attention = jax.lax.while_loop(lambda c: (c[0] < steps) & ~c[3].all(), step, start)[4:]
    return output, attention
