"""Clusters of near copies, in time linear in the number of texts.

Two texts are near copies if they share most of their rare word n-grams. Common n-grams count for
little, so another greeting does not part two texts, and a shared template does not join them.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex
import scipy.sparse

from das_jax.data.rows import plain
from das_jax.support import parallel

_SIGN, _DIGIT, _CHARACTER, _LETTER = range(4)  # A character of a script without spaces is a word.
_KINDS = regex.compile(
    r"(\W)|(\d)|([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])|(.)"
)
_MIX = np.uint64(0x9E3779B97F4A7C15)

_LEAST_DICE = 0.6
_RARE = 40  # Only n-grams of so few texts bring two together, which bounds the work for a text.
_BOILERPLATE = 0.01  # An n-gram of more than this share of the texts does not count, unless rare.
_LEAST_NGRAMS = 8  # In two texts together. One short phrase does not make them copies.
_LARGEST = 100  # A larger cluster is a stock phrase, which new texts will have too.
_TEMPLATES, _TEXTS_A_TEMPLATE = 50, 4
_HELD_NGRAMS = 40_000_000  # Over all texts. A long one is represented by its smallest hashes.
_ROWS_AT_ONCE = 4096


class Sketch(NamedTuple):
    """All that is compared of some texts."""

    hashes: np.ndarray  # Each text's smallest n-gram hashes, end to end. A single word's is odd.
    counts: np.ndarray  # [texts]: how many it has.
    forms: np.ndarray  # [texts]: a hash of its words, with all numbers alike.

    @classmethod
    def joined(cls, parts: Iterable["Sketch"]) -> "Sketch":
        """Puts parts end to end."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def sketch(texts: Sequence[str], sized_for: int | None = None) -> Sketch:
    """Hashes the texts. Sketches can be joined if they are `sized_for` the same number of texts."""
    most = int(np.clip(_HELD_NGRAMS / max(sized_for or len(texts), 1), 16, 256))
    work = functools.partial(_sketch, most=most)
    return Sketch.joined(parallel.in_threads(work, parallel.runs(texts)))


def clusters(sketched: Sketch) -> np.ndarray | None:
    """Numbers distinct texts, so that near copies get the same number.

    Gives None if nearly all follow a few templates: holding those out would leave nothing to learn.
    """
    (hashes, counts, forms), texts = sketched, len(sketched.counts)
    # Texts that differ only in numbers and punctuation are compared, and counted, once.
    forms = np.where(counts, forms, np.arange(texts, dtype=np.uint64))
    _, first, form = np.unique(forms, return_index=True, return_inverse=True)
    listed = _distinct(hashes)
    columns = np.searchsorted(listed, hashes).astype(np.int32)
    bounds = np.append(0, np.cumsum(counts))
    shape = texts, len(listed)
    ngrams = scipy.sparse.csr_array((np.ones(len(columns), bool), columns, bounds), shape)[first]
    pairs = np.concatenate([np.zeros((2, 0), int), *_similar_pairs(ngrams, listed % 2 == 1)], 1)
    links = scipy.sparse.coo_array((np.ones(pairs.shape[1]), pairs), (len(first),) * 2)
    found = scipy.sparse.csgraph.connected_components(links, directed=False)[1][form]
    largest = np.sort(np.bincount(found))[-_TEMPLATES:]
    if texts and largest.sum() >= max(0.9 * texts, _TEXTS_A_TEMPLATE * len(largest)):
        return None
    for step, finer in enumerate((form, np.arange(texts)), 1):
        found = np.where(np.bincount(found)[found] > _LARGEST, step * texts + finer, found)
    return found


def _sketch(texts: list[str], most: int) -> Sketch:
    units, owners = _words(texts)
    keys, ngram, forms = [], units, np.zeros(len(texts), np.uint64)
    for size in 1, 2, 3:
        if size > 1:
            ngram = ngram[:-1] ^ (ngram[:-1] >> np.uint64(29)) ^ units[size - 1 :]
        ngram, own = ngram * _MIX, owners[: len(ngram)]
        whole = own == owners[size - 1 :]
        np.add.at(forms, own[whole], ngram[whole])
        hashes = ngram >> np.uint64(33) << np.uint64(1) | np.uint64(size == 1)
        keys.append((own << np.uint64(32) | hashes)[whole])
    found = _distinct(np.concatenate(keys))
    own = (found >> np.uint64(32)).astype(np.int64)
    kept = np.arange(len(own)) - np.searchsorted(own, own) < most
    counts = np.bincount(own[kept], minlength=len(texts))
    return Sketch(found[kept].astype(np.uint32), counts, forms)


def _words(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each word, with all numbers alike, and the text that it stands in."""
    joined = "\n".join(["", *map(plain, texts)]).encode("utf-32-le", "replace")
    points = np.frombuffer(joined, np.uint32).astype(np.intp)
    table = np.bincount(points, minlength=1)
    used = np.flatnonzero(table)
    table[used] = [_KINDS.match(chr(point)).lastindex - 1 for point in used.tolist()]
    kinds, owners = table[points], np.cumsum(points == ord("\n"), dtype=np.uint64) - np.uint64(1)
    opens = (np.diff(kinds, prepend=_SIGN) != 0) | (kinds == _CHARACTER)
    starts = np.flatnonzero(opens)
    position = np.arange(len(points)) - np.append(0, starts)[np.cumsum(opens)]
    mixed = (points + (position << 21)).astype(np.uint64) * _MIX
    hashes = np.add.reduceat((mixed ^ mixed >> np.uint64(29)) * _MIX, starts)
    hashes[kinds[starts] == _DIGIT] = 1
    words = kinds[starts] != _SIGN
    return hashes[words], owners[starts[words]]


def _distinct(values: np.ndarray) -> np.ndarray:
    """Several times quicker than `np.unique`, which hashes."""
    values = np.sort(values)
    return values[np.append(True, values[1:] != values[:-1])[: len(values)]]


def _similar_pairs(ngrams: scipy.sparse.csr_array, is_word: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the pairs [2, n] of rows of [texts, n-grams] that are near copies."""
    documents, count = np.bincount(ngrams.indices, minlength=len(is_word)), ngrams.shape[0]
    unique = (documents == 1).astype(np.int32)
    # A typo, a name or a code is a word that no other text has, and lies in six n-grams.
    forgiven = np.minimum(ngrams @ unique, 6) * (ngrams @ (unique * is_word) > 0)

    def dice(shared: np.ndarray, sizes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return 2 * shared / np.maximum((sizes - forgiven)[pairs].sum(axis=0), _LEAST_NGRAMS)

    is_rare, counts = documents <= _RARE, documents <= max(_RARE, _BOILERPLATE * count)
    rare_sizes, sizes = (ngrams @ chosen.astype(np.int32) for chosen in (is_rare, counts))
    rare = ngrams[:, is_rare & (documents > 1)].astype(np.int32)
    holders = rare.T.tocsr()
    for start in range(0, count, _ROWS_AT_ONCE):
        shared = (rare[start : start + _ROWS_AT_ONCE] @ holders).tocoo()
        pairs = np.stack([start + shared.row, shared.col])
        pairs = pairs[:, (pairs[0] < pairs[1]) & (dice(shared.data, rare_sizes, pairs) >= 0.5)]
        both = (ngrams[pairs[0]] * ngrams[pairs[1]]) @ counts.astype(np.int32)
        yield pairs[:, dice(both, sizes, pairs) >= _LEAST_DICE]
