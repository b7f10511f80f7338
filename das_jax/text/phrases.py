"""Passages of texts: where typed words and phrases stand, and which tokens a passage touches."""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from das_jax.data.rows import Spans
from das_jax.text.tokens import Tokens, ragged_range

_UNIT = regex.compile(r"\p{Han}|\P{Han}[^'\p{Han}]*")


class Passages(NamedTuple):
    """Passage `i` is `starts[i]:ends[i]` of the text `texts[i]`."""

    texts: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, spans_by_text: Sequence[Spans]) -> "Passages":
        """Collects each text's [start, end) spans."""
        rows = [(text, *span) for text, spans in enumerate(spans_by_text) for span in spans]
        return cls(*np.array(rows, np.int64).reshape(-1, 3).T)

    def take(self, chosen: np.ndarray) -> "Passages":
        """Selects passages."""
        return Passages(*(values[chosen] for values in self))

    def join(self, other: "Passages") -> "Passages":
        """Appends other passages."""
        return Passages(*map(np.concatenate, zip(self, other, strict=True)))

    def marks(self, tokens: Tokens) -> np.ndarray:
        """[tokens]: whether a token overlaps a passage."""
        own, theirs = tokens.owners.astype(np.int64) << 32, self.texts.astype(np.int64) << 32
        first = np.searchsorted(own + tokens.ends, theirs + self.starts, side="right")
        last = np.searchsorted(own + tokens.starts, theirs + self.ends)
        opened, closed = (np.bincount(at, minlength=len(own) + 1) for at in (first, last))
        return np.cumsum(opened - closed)[:-1] > 0


def find(tokens: Tokens, phrases: Tokens) -> tuple[Passages, np.ndarray]:
    """Every place where one of the `phrases` stands, and which one stands there.

    "he" matches in "he's" and not in "the". Chinese matches however the text was segmented.
    """
    numbers: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    units, places = _units(tokens, numbers)
    wanted, within = _units(phrases, numbers)
    candidates = np.flatnonzero(np.isin(units, wanted))
    candidates = candidates[np.argsort(units[candidates], kind="stable")]
    edges = np.searchsorted(units[candidates], np.arange(len(numbers) + 1))
    bounds = np.searchsorted(within.texts, np.arange(len(phrases) + 1))
    found = [np.zeros((3, 0), np.int64)]
    for phrase, (first, last) in enumerate(itertools.pairwise(bounds)):
        if size := last - first:
            at = candidates[edges[wanted[first]] : edges[wanted[first] + 1]]
            at = at[at + size <= len(units)]
            for step in range(1, size):
                at = at[units[at + step] == wanted[first + step]]
            at = at[places.texts[at] == places.texts[at + size - 1]]
            found.append(np.stack([at, at + size - 1, np.full(len(at), phrase)]))
    opening, closing, which = np.concatenate(found, axis=1)
    return Passages(places.texts[opening], places.starts[opening], places.ends[closing]), which


def _units(tokens: Tokens, numbers: dict[str, int]) -> tuple[np.ndarray, Passages]:
    """The tokens, cut at apostrophes and Chinese characters: their numbers and their places."""
    parts = [_UNIT.findall(word) for word in tokens.words]
    flat = list(itertools.chain.from_iterable(parts))
    counts = np.fromiter(map(len, parts), np.int32)
    sizes = np.fromiter(map(len, flat), np.int32)
    origins, ends = np.cumsum(counts) - counts, np.cumsum(sizes)
    ends -= np.repeat((ends - sizes)[origins], counts)
    at = ragged_range(origins[tokens.ids], counts[tokens.ids])
    homes = np.repeat(np.arange(len(tokens.ids)), counts[tokens.ids])
    start, end = tokens.starts[homes], tokens.ends[homes]
    # Where normalising changed a token's length, a part stands for the whole of it.
    exact = ends[origins + counts - 1][tokens.ids[homes]] == end - start
    places = Passages(
        tokens.owners[homes],
        np.where(exact, start + ends[at] - sizes[at], start),
        np.where(exact, start + ends[at], end),
    )
    return np.fromiter(map(numbers.__getitem__, flat), np.int32)[at], places
