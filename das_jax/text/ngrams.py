"""Hashed character and word n-grams of tokens, weighted by TF-IDF.

Chinese text gives its characters and their pairs. Other text gives its words, their pairs, and
each word's runs of 2 to 5 characters. Stored models hold these hashes, so a change to how they are
made needs a new format version.
"""

import dataclasses
import functools
import itertools
import re
from typing import NamedTuple

import numpy as np
import scipy.sparse

from das_jax.text.tokens import Tokens, code_points, ragged_range

PART_TOKENS = 1 << 18  # A token has many n-grams, so fewer are worked on at once.
_BUCKET_BITS = 21
_FIRST_WORD_BUCKET = 1 << _BUCKET_BITS  # Character n-grams lie below it.
# A word has many character n-grams, which would drown it. Amid Chinese, words are mostly numbering.
_WORD_WEIGHT, _WORD_WEIGHT_IN_CHINESE = 2.0, 0.5
_MIX = np.uint64(0x9E3779B97F4A7C15)
_LONGEST = 5
_FIRST_CJK = 0x2E80
_LONG_NUMBER = re.compile(r"\d{5,}")  # Phone and identity numbers count by their length alone.


class Occurrences(NamedTuple):
    """Feature ids, token by token. 0 is no feature."""

    inner: np.ndarray  # Those within a token, end to end.
    bounds: np.ndarray  # [tokens + 1], into `inner`.
    pairs: np.ndarray  # [tokens]: the one that a token shares with the token before it.


def _chain(hashes: np.ndarray, more: np.ndarray) -> np.ndarray:
    mixed = (hashes ^ more) * _MIX
    return mixed ^ (mixed >> np.uint64(29))


def _bucket(hashes: np.ndarray) -> np.ndarray:
    return ((hashes * _MIX) >> np.uint64(64 - _BUCKET_BITS)).astype(np.int32)


def find(tokens: Tokens, columns: np.ndarray | None = None) -> Occurrences:
    """The n-grams of each token, as hash buckets or as the `columns` of those buckets."""
    spaced = _LONG_NUMBER.sub(lambda m: "0" * len(m[0]), "  ".join(["", *tokens.words, " " * 3]))
    points = code_points(spaced[1:]).astype(np.uint64)  # Each word between two spaces.
    edges = np.flatnonzero(points == ord(" "))[: 2 * len(tokens.words)]
    opens, closes = edges[::2], edges[1::2]
    sizes = closes - opens + 1
    total = sizes.sum()
    word = np.repeat(np.arange(len(sizes)), sizes)
    position = np.arange(total) - opens[word]
    left = (sizes[word] - position)[:, None]
    first, last = points[opens + 1], points[closes - 1]
    chinese = np.maximum(first, last) >= _FIRST_CJK

    # Column n holds the n-gram that starts at each character; column 0 holds the whole word.
    hashes = np.zeros((_LONGEST + 1, total), np.uint64)
    for size in range(1, _LONGEST + 1):
        hashes[size] = _chain(hashes[size - 1], points[size - 1 : total + size - 1])
    whole = np.add.reduceat(_chain(points[:total] * _MIX, position.astype(np.uint64)), opens)
    hashes[0, opens] = whole
    n, by_character = np.arange(_LONGEST + 1), chinese | (sizes == 3) | (first <= ord("9"))
    kept = np.where(
        by_character[word, None],
        (n > 0) & (n <= 2) & (position > 0)[:, None] & (left > n),
        (n > 1) & (left >= n),
    )
    kept[opens, 0] = ~by_character
    at, size_of = kept.nonzero()
    features, word = _bucket(hashes[size_of, at]), word[at]
    features[size_of == 0] += _FIRST_WORD_BUCKET
    if columns is not None:
        features = columns[features]
    per_word = np.bincount(word, minlength=len(sizes))
    counts = per_word.take(tokens.ids)
    inner = features.take(ragged_range((np.cumsum(per_word) - per_word).take(tokens.ids), counts))

    # Each word as the left side of a pair, and as the right; one more stands for a text's start.
    before = np.empty_like(tokens.ids)
    before[1:] = tokens.ids[:-1]
    before[tokens.bounds[:-1][tokens.lengths > 0]] = len(sizes)
    start = np.ones(1, np.uint64)
    as_left = np.concatenate([hashes[1, closes - 1], start, whole * _MIX, start])
    as_right = np.concatenate([first, start, whole])
    of_words = ~(np.append(chinese, False).take(before) | chinese.take(tokens.ids))
    shift = of_words * np.int32(len(sizes) + 1)
    pairs = _bucket(_chain(as_left.take(before + shift), as_right.take(tokens.ids + shift)))
    pairs += of_words * np.int32(_FIRST_WORD_BUCKET)
    bounds = np.concatenate([[0], np.cumsum(counts)])
    return Occurrences(inner, bounds, pairs if columns is None else columns.take(pairs))


def _count(tokens: Tokens, found: Occurrences, features: int) -> tuple[np.ndarray, ...]:
    """Each text's distinct features: their bounds by text, their ids, and how often each stands."""
    bits = features.bit_length()
    text_keys: np.ndarray = np.arange(len(tokens) + 1, dtype=np.int64) << bits
    if text_keys[-1] < 2**31:
        text_keys = text_keys.astype(np.int32)  # Narrow keys sort faster.
    keys = np.concatenate(
        [
            np.repeat(text_keys[:-1], np.diff(found.bounds[tokens.bounds])) | found.inner,
            np.repeat(text_keys[:-1], tokens.lengths) | found.pairs,
            text_keys[-1:],
        ]
    )
    keys.sort()
    lasts = np.flatnonzero(keys[1:] != keys[:-1])
    counts, keys = lasts + 1, keys.take(lasts)
    counts[1:] -= lasts[:-1] + 1
    ids = (keys & ((1 << bits) - 1)).astype(np.int32, copy=False)
    return np.searchsorted(keys, text_keys).astype(np.int32), ids, counts


class Features(NamedTuple):
    """The TF-IDF matrix of some texts, and where each n-gram stands in them."""

    values: scipy.sparse.csr_array  # [texts, columns]; each row has length 1 at most.
    counts: np.ndarray  # How often each stored value's n-gram stands in its text.
    found: Occurrences
    known: np.ndarray  # [texts]: the share of its n-grams that are listed.


@dataclasses.dataclass(frozen=True)
class NgramIndex:
    """The listed n-grams and their IDF. Column 0 takes all others, and its value is always 0."""

    buckets: np.ndarray  # [columns], ascending.
    idf: np.ndarray  # [columns]

    @functools.cached_property
    def _columns(self) -> np.ndarray:
        columns = np.zeros(2 * _FIRST_WORD_BUCKET, np.int32)
        columns[self.buckets] = np.arange(len(self.buckets))
        return columns

    def features(self, tokens: Tokens, shrink: bool = False) -> Features:
        """Computes sublinear TF-IDF features, with rows of length 1.

        With `shrink`, a text with under half of its n-grams listed gets a shorter row, so that one
        known fragment does not speak for all of it.
        """
        found = find(tokens, self._columns)
        bounds, columns, counts = _count(tokens, found, len(self.buckets))
        values = (1 + np.log(counts, dtype=np.float32)) * self.idf.take(columns)
        # The 0 stays out of the last text's sum, whose rounding would then depend on its place.
        squares = np.add.reduceat(np.append(values**2, np.float32(0)), bounds)[:-1]
        unknown = np.append(counts * (columns == 0), 0)[bounds[:-1]]  # Column 0 comes first.
        every = np.diff(found.bounds[tokens.bounds]) + tokens.lengths
        known = np.where(every, 1 - unknown / np.maximum(every, 1), 0).astype(np.float32)
        length = np.minimum(2 * known, 1) if shrink else np.float32(1)
        values *= np.repeat(length / np.sqrt(squares + 1e-12), np.diff(bounds))
        shape = (len(tokens), len(self.buckets))
        return Features(
            scipy.sparse.csr_array((values, columns, bounds), shape), counts, found, known
        )


def build_index(
    tokens: Tokens, min_documents: int, max_columns: int, counted: np.ndarray | None = None
) -> NgramIndex:
    """Lists the commonest n-grams of the `counted` texts.

    One that spans two tokens needs `min_documents` texts, so that the word order of a single
    text cannot be pieced together from a stored model.
    """
    documents = np.zeros(2 * _FIRST_WORD_BUCKET, np.int64)
    within_token = np.zeros(len(documents), bool)
    counted = np.ones(len(tokens), bool) if counted is None else counted

    def count(texts: slice, part: Tokens) -> tuple[np.ndarray, np.ndarray]:
        part = part.renumbered(counted[texts])
        found = find(part)
        return _count(part, found, len(documents))[1], found.inner

    for held, inner in tokens.in_parts(count, PART_TOKENS):
        np.add.at(documents, held, 1)
        within_token[inner] = True
    documents[0] = 0
    buckets = np.flatnonzero((documents >= min_documents) | (within_token & (documents > 0)))
    if len(buckets) > max_columns:
        commonest = np.argsort(-documents[buckets], kind="stable")[:max_columns]
        buckets = np.sort(buckets[commonest])
    idf = 1 + np.log((1 + counted.sum()) / (1 + documents[buckets]))
    idf[buckets >= _FIRST_WORD_BUCKET] *= (
        _WORD_WEIGHT_IN_CHINESE if tokens.chinese else _WORD_WEIGHT
    )
    return NgramIndex(np.append(0, buckets).astype(np.int32), np.append(0, idf).astype(np.float32))


def split_over_tokens(tokens: Tokens, features: Features, amounts: np.ndarray) -> np.ndarray:
    """Shares out an amount for each stored feature value equally among the tokens that made it."""
    values, found = features.values, features.found
    each = (amounts / features.counts).astype(np.float32)
    inner, pairs = np.zeros(len(found.inner), np.float32), np.zeros(len(found.pairs), np.float32)
    by_column = np.zeros(values.shape[1], np.float32)
    edges = np.stack([values.indptr, tokens.bounds, found.bounds[tokens.bounds]], axis=1).tolist()
    for (value, token, own), (value_end, token_end, own_end) in itertools.pairwise(edges):
        by_column[values.indices[value:value_end]] = each[value:value_end]
        pairs[token:token_end] = by_column.take(found.pairs[token:token_end])
        inner[own:own_end] = by_column.take(found.inner[own:own_end])
    shares = np.diff(np.append(0, np.cumsum(inner, dtype=np.float64))[found.bounds])
    passed_back = pairs / 2
    passed_back[tokens.bounds[:-1][tokens.lengths > 0]] = 0
    return shares + pairs - passed_back + np.roll(passed_back, -1)
