"""Texts as rows of framed windows, laid end to end so that next to nothing is padding."""

import bisect
import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from das_jax.text.batches import Inputs
from das_jax.text.tokens import ragged_range

ROW_LENGTHS = (32, 64, 128, 192, 256, 384, 512)
_SHARED_ROW = 64  # A shorter row has too much padding, and a longer one too much attention.
_BATCH_POSITIONS = 1024


class Windows(NamedTuple):
    """The windows of some texts, end to end, each with the ids that open and close it."""

    ids: np.ndarray  # [positions]
    places: np.ndarray  # [positions]: counted from the start of the window.
    windows: np.ndarray  # [positions]: the number of the window.
    own: np.ndarray  # [pieces]: the position of each of the texts' own pieces.
    lengths: np.ndarray  # [windows]
    texts: np.ndarray  # [windows]: the number of the text.
    shares: np.ndarray  # [windows]: of the text's pieces.


def windows(inputs: Inputs, most: int, opening: Sequence[int], closing: int) -> Windows:
    """Cuts each text into the fewest equal windows of at most `most` pieces. No text gives none."""
    sizes = np.diff(inputs.bounds)
    counts = -(-sizes // most)
    texts, rank = np.repeat(np.arange(len(sizes)), counts), ragged_range(0 * counts, counts)
    pieces = (sizes[texts] + rank) // counts[texts]
    lengths = pieces + len(opening) + 1
    starts, places = np.cumsum(lengths) - lengths, ragged_range(0 * lengths, lengths)
    ids, own = np.full(len(places), closing), ragged_range(starts + len(opening), pieces)
    ids[own] = inputs.pieces[:, 0]
    ids[starts[:, None] + np.arange(len(opening))] = opening
    numbers = np.repeat(np.arange(len(lengths)), lengths)
    return Windows(ids, places, numbers, own, lengths, texts, pieces / sizes[texts])


def batches(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Packs windows of these lengths. Each batch [rows, length] has positions, and -1 as padding.

    A row starts with the longest window left, and then takes the longest that fits.
    """
    starts, order = np.cumsum(lengths) - lengths, np.argsort(lengths, kind="stable")
    left, sizes = order.tolist(), lengths[order].tolist()
    shortest = min(_SHARED_ROW, sum(sizes))
    waiting: dict[int, list[np.ndarray]] = collections.defaultdict(list)
    while left:
        length = ROW_LENGTHS[bisect.bisect_left(ROW_LENGTHS, max(sizes[-1], shortest))]
        chosen, room = [], length
        while fitting := bisect.bisect_right(sizes, room):
            chosen.append(left.pop(fitting - 1))
            room -= sizes.pop(fitting - 1)
        row = np.append(ragged_range(starts[chosen], lengths[chosen]), np.full(room, -1))
        waiting[length].append(row)
        if len(waiting[length]) == _BATCH_POSITIONS // length:
            yield np.stack(waiting.pop(length))
    # One by one, so that each length has only two shapes to compile.
    yield from (row[None] for rows in waiting.values() for row in rows)
