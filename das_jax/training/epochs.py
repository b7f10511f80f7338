"""Texts as an epoch's shuffled, length-bucketed batches."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax.text import batches
from das_jax.text.tokens import ragged_range, ragged_runs
from das_jax.training.hosts import ALONE, Hosts
from das_jax.training.step import Batch

# Compiling the step for one more shape takes about as long as training on this many tokens.
_TOKENS_PER_COMPILATION = 600_000
_DRAWN_AT_ONCE = 1 << 20


class Lookup(NamedTuple):
    """Stands for the array `table[ids]`, which is never made whole."""

    table: np.ndarray
    ids: np.ndarray

    def take(self, at: np.ndarray, axis: int) -> np.ndarray:
        """Gives `table[ids[at]]`."""
        return self.table.take(self.ids.take(at), axis)


class Epochs:
    """Makes each epoch's batches. Text `i` has rows `bounds[i]:bounds[i + 1]` of `by_token`.

    `optim` is that section of the config. `token_cost` is the time that the model takes for a
    token, as a multiple of the default model's. Every host plans the same batches from the lengths
    and the seed, and reads only its own rows of each.
    """

    def __init__(
        self,
        bounds: np.ndarray,
        by_token: Mapping[str, np.ndarray | Lookup],
        by_text: Mapping[str, np.ndarray | Lookup],
        optim: ConfigDict,
        seed: int,
        token_cost: float = 1.0,
        hosts: Hosts = ALONE,
    ) -> None:
        self._bounds, self._by_token, self._by_text = bounds, by_token, by_text
        self._optim, self._seed, self._hosts = optim, seed, hosts
        self.texts = len(bounds) - 1
        self._longest = _longest(np.diff(bounds), optim)
        usual_lengths = self._thinned(1)[2]
        worth = _TOKENS_PER_COMPILATION / (optim.epochs * token_cost)
        self._edges = batches.with_longer(batches.choose_lengths(usual_lengths, worth))
        self.steps = len(self._slots(usual_lengths, np.arange(self.texts)))

    def __call__(self, epoch: int) -> Iterator[Batch]:
        """Yields the batches of one epoch, the same whenever it is asked for."""
        rng, kept, lengths = self._thinned(epoch)
        planned = self._slots(lengths, rng.permutation(self.texts))
        host, hosts = self._hosts.index, self._hosts.count
        for slot in map(planned.__getitem__, rng.permutation(len(planned))):
            rows, texts = host + hosts * np.arange(-(-slot.rows // hosts)), slot.texts[host::hosts]
            real = np.arange(len(rows)) < len(texts)
            mask = np.arange(slot.length) < _placed(lengths[texts], real)[:, None]
            at = ragged_range(self._bounds[texts], self._bounds[texts + 1] - self._bounds[texts])
            at = at[kept[at]]
            yield {
                **{name: _placed(x.take(at, 0), mask) for name, x in self._by_token.items()},
                **{name: _placed(x.take(texts, 0), real) for name, x in self._by_text.items()},
                "mask": mask,
                "weight": real.astype(np.float32),
                "row": rows,
            }

    def _thinned(self, epoch: int) -> tuple[np.random.Generator, np.ndarray, np.ndarray]:
        """Which tokens outlive this epoch's token dropout, and how many of each text's."""
        rng, bounds = np.random.default_rng([self._seed, epoch]), self._bounds
        kept, lengths = np.empty(bounds[-1], bool), np.empty(self.texts, np.int64)
        for texts in ragged_runs(bounds, _DRAWN_AT_ONCE):
            first, last = texts.start, texts.stop
            own = bounds[first : last + 1] - bounds[first]
            whole = np.diff(own)
            rates = np.maximum(self._optim.token_dropout, 1 - self._longest / whole.clip(1))
            drawn = rng.random(own[-1], np.float32) >= np.repeat(np.float32(rates), whole)
            counted = np.append(0, np.cumsum(drawn))
            drawn &= counted[1:] - np.repeat(counted[own[:-1]], whole) <= self._longest
            left = np.minimum(np.diff(counted[own]), self._longest)
            kept[bounds[first] : bounds[last]] = drawn | np.repeat(left == 0, whole)
            lengths[texts] = np.where(left, left, whole)
        return rng, kept, lengths

    def _slots(self, lengths: np.ndarray, order: np.ndarray) -> list[batches.Slot]:
        most = self._optim.batch_size, self._optim.batch_tokens
        return list(batches.plan(lengths, order, self._edges, *most))


def _longest(lengths: np.ndarray, optim: ConfigDict) -> int:
    """The most tokens that token dropout leaves a text. A few long ones would each add a shape."""
    if not (optim.token_dropout and optim.thinned_texts):
        return int(batches.LENGTHS[-1])
    usual = np.quantile(lengths, 1 - optim.thinned_texts) * (1 - optim.token_dropout)
    return int(batches.LENGTHS[np.searchsorted(batches.LENGTHS, usual)])


def _placed(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Zeros, with the values in order where `places` is true."""
    placed = np.zeros((*places.shape, *values.shape[1:]), values.dtype)
    placed[places] = values
    return placed
