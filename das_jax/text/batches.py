"""Length buckets: texts of like length are padded together, in a few fixed shapes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from das_jax.support import limits
from das_jax.text.tokens import ragged_range

_BATCH_TOKENS = 4096
_BATCH_WORD_PIECES = 512  # BERT fills the cores with fewer, and padding costs it far more.
_SHORT = (8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768)
# A character can make several word pieces, so the longest bucket is well above the longest text.
LENGTHS = np.array([*_SHORT, *2 ** np.arange(10, limits.TEXT_CHARACTERS.bit_length() + 6)])


class Inputs(NamedTuple):
    """What a network reads. A position is a token or, for BERT, one word piece of a token."""

    pieces: np.ndarray  # [positions, slots]
    bounds: np.ndarray  # [texts + 1]
    homes: np.ndarray | None = None  # [positions]: each word piece's token.
    marked: np.ndarray | None = None  # [positions]: whether it is impermissible.

    def cut(self, length: int) -> "Inputs":
        """Keeps the first `length` positions of each text."""
        lengths = np.minimum(np.diff(self.bounds), length)
        at = ragged_range(self.bounds[:-1], lengths)
        return Inputs(self.pieces[at], np.append(0, np.cumsum(lengths)))

    def of_tokens(self, kept: np.ndarray, bounds: np.ndarray) -> "Inputs":
        """Gives the word pieces of new texts: text `i` has tokens `kept[bounds[i]:bounds[i+1]]`."""
        assert self.homes is not None
        first, last = (np.searchsorted(self.homes, kept + shift) for shift in (0, 1))
        at, homes = ragged_range(first, last - first), np.repeat(range(len(kept)), last - first)
        return Inputs(self.pieces.take(at, axis=0), np.searchsorted(homes, bounds), homes)

    def by_position(self, by_token: np.ndarray) -> np.ndarray:
        """Repeats each token's value at its positions."""
        return by_token if self.homes is None else by_token[self.homes]

    def summed_by_token(self, by_position: np.ndarray, tokens: int) -> np.ndarray:
        """Sums the values of each token's positions."""
        if self.homes is None:
            return by_position
        return np.bincount(self.homes, by_position, tokens).astype(by_position.dtype)


class Slot(NamedTuple):
    """Which texts make a batch, and its shape. Rows beyond the texts are padding."""

    texts: np.ndarray
    rows: int
    length: int


def choose_lengths(lengths: np.ndarray, tokens_per_shape: float) -> np.ndarray:
    """Chooses the length buckets that each save more than `tokens_per_shape` of padding."""
    edges, counts = np.unique(LENGTHS[np.searchsorted(LENGTHS, lengths)], return_counts=True)
    while len(edges) > 1:
        saved = counts[:-1] * np.diff(edges)
        weakest = saved.argmin()
        if saved[weakest] > tokens_per_shape:
            break
        counts[weakest + 1] += counts[weakest]
        edges, counts = np.delete(edges, weakest), np.delete(counts, weakest)
    return edges


def with_longer(edges: Sequence[int] | np.ndarray) -> np.ndarray:
    """Adds, to some chosen length buckets, all the longer ones."""
    return np.append(edges, LENGTHS[max(edges, default=0) < LENGTHS]).astype(int)


def plan(
    lengths: np.ndarray, order: np.ndarray, edges: np.ndarray, max_rows: int, max_tokens: int
) -> Iterator[Slot]:
    """Batches that hold every text of `order` once, each in the shortest bucket that fits it."""
    buckets = np.searchsorted(edges, lengths[order])
    for bucket in np.unique(buckets):
        texts, length = order[buckets == bucket], int(edges[bucket])
        rows = max(1, min(max_rows, max_tokens // length))
        for start in range(0, len(texts), rows):
            yield Slot(texts[start : start + rows], rows, length)


def positions(bounds: np.ndarray, slot: Slot) -> tuple[np.ndarray, np.ndarray]:
    """Indices into the tokens of all texts, and which of them are real, both [rows, length].

    Padding points one past the last token, where `padded` puts zeros.
    """
    starts, ends = np.zeros((2, slot.rows, 1), np.int64)
    starts[: len(slot.texts), 0] = bounds[slot.texts]
    ends[: len(slot.texts), 0] = bounds[slot.texts + 1]
    at = starts + np.arange(slot.length)
    mask = at < ends
    return np.where(mask, at, bounds[-1]), mask


def padded(values: np.ndarray) -> np.ndarray:
    """Appends one row of zeros, for padding to point at."""
    return np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])


class Padded(NamedTuple):
    """One padded batch: `pieces` [B, T, slots], `mask` [B, T], and `marked` [B, T] or None."""

    pieces: Any
    mask: Any
    marked: Any


def batched(inputs: Inputs, edges: np.ndarray) -> Iterator[tuple[Slot, np.ndarray, Padded]]:
    """Each batch's texts, their places among all positions, and what the network reads."""
    pieces, lengths = padded(inputs.pieces), np.diff(inputs.bounds)
    marked = None if inputs.marked is None else padded(inputs.marked)
    size = _BATCH_TOKENS if inputs.homes is None else _BATCH_WORD_PIECES
    most = 1 if len(lengths) == 1 else size  # A lone text should not wait for padding.
    for slot in plan(lengths, np.arange(len(lengths)), edges, most, size):
        at, mask = positions(inputs.bounds, slot)
        own = None if marked is None else marked[at]
        yield slot, at, Padded(pieces.take(at, axis=0), mask, own)
