"""The pieces that a token's vector is made of: the word itself, and parts of it."""

import dataclasses
import functools
import hashlib
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import scipy.sparse

from das_jax.text.preprocessing import Tokenized
from das_jax.text.tokens import Tokens, has_han

_SLOTS = 4


def pieces_of(word: str) -> list[str]:
    """The word, then its parts. A part holds a space, so it never equals a word."""
    if has_han(word):
        return [word, *(f"c {c}" for c in (word if len(word) < _SLOTS else word[:2] + word[-1]))]
    if word[0].isdigit():
        return [word, "n " + re.sub(r"\d", "0", word)]
    return [word, f"p {word[:3]}", f"q {word[:5]}", f"s {word[-3:]}"]


def piece_hash(piece: str) -> int:
    """Hashes a word or a word part to 64 bits."""
    return int.from_bytes(hashlib.blake2b(piece.encode(errors="replace"), digest_size=8).digest())


def word_counts(tokens: Tokens) -> scipy.sparse.csr_array:
    """Counts each word in each text, giving a sparse [texts, words]."""
    ones = np.ones(len(tokens.ids), np.float32)
    shape = (len(tokens), len(tokens.words))
    counts = scipy.sparse.csr_array((ones, tokens.ids, tokens.bounds), shape, copy=True)
    counts.sum_duplicates()
    return counts


def document_counts(tokens: Tokens) -> np.ndarray:
    """Counts the texts that hold each word."""

    def count(_: slice, part: Tokens) -> np.ndarray:
        return np.bincount(word_counts(part).indices, minlength=len(tokens.words))

    return np.asarray(sum(tokens.in_parts(count)))


def membership(piece_ids: np.ndarray, size: int) -> scipy.sparse.csr_array:
    """[words, pieces]: which pieces each word is made of."""
    words, slots = np.nonzero(piece_ids)
    ones = np.ones(len(words), np.float32)
    return scipy.sparse.csr_array((ones, (words, piece_ids[words, slots])), (len(piece_ids), size))


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The words and word parts that have a vector. Id 0 is padding, or an unlisted piece."""

    hashes: list[int]  # Of the pieces, which are not kept in readable form.
    subwords: bool

    def __len__(self) -> int:
        return len(self.hashes) + 1

    def number(self, piece: str) -> int:
        """Gives a piece's id."""
        return self._numbers.get(piece_hash(piece), 0)

    def within(self, other: "Vocabulary") -> "Vocabulary":
        """Unlists the pieces that `other` lacks, and keeps every id and the size."""
        return Vocabulary([x if x in other._numbers else 0 for x in self.hashes], self.subwords)

    @functools.cached_property
    def _numbers(self) -> dict[int, int]:
        return {hashed: number for number, hashed in enumerate(self.hashes, 1)}

    @functools.cached_property
    def _recent(self) -> dict[str, bytes]:
        return {}

    @property
    def slots(self) -> int:
        """How many pieces a token's vector is made of, at most."""
        return _SLOTS if self.subwords else 1

    def encode(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each word's piece ids [words, slots], and whether the model knows the word [words]."""
        recent = self._recent
        if len(recent) > 1 << 17:
            recent.clear()
        rows = [recent.get(word) or recent.setdefault(word, self._row(word)) for word in words]
        table = np.frombuffer(b"".join(rows), np.int32).reshape(len(words), self.slots + 1)
        return table[:, :-1], table[:, -1].astype(bool)

    def of_words(self, texts: Tokenized) -> tuple[np.ndarray, np.ndarray]:
        """Applies `encode` to the texts' distinct words."""
        return self.encode(texts.tokens.words)

    def _row(self, word: str) -> bytes:
        """Packed, since joining bytes is ten times quicker than making an array of lists."""
        ids = list(map(self.number, pieces_of(word)[: self.slots]))
        # A Chinese character has a meaning of its own; a prefix or a comma does not.
        known = any(ids) if has_han(word) else ids[0] and unicodedata.category(word[0])[0] != "P"
        return np.array([*ids, *[0] * (self.slots - len(ids)), bool(known)], np.int32).tobytes()


def build_vocabulary(
    tokens: Tokens,
    subwords: bool,
    min_documents: int,
    max_size: int,
    counted: np.ndarray | None = None,
) -> Vocabulary:
    """The commonest pieces among those that stand in `min_documents` of the `counted` texts."""
    slots = _SLOTS if subwords else 1
    seen = dict.fromkeys(piece for word in tokens.words for piece in pieces_of(word)[:slots])
    everything = Vocabulary(list(map(piece_hash, seen)), subwords)
    made_of = membership(everything.encode(tokens.words)[0], len(everything))

    def documents(texts: slice, part: Tokens) -> np.ndarray:
        counts = word_counts(part) if counted is None else word_counts(part)[counted[texts]]
        return np.bincount((counts @ made_of).indices, minlength=len(everything))

    totals = np.asarray(sum(tokens.in_parts(documents)))[1:].tolist()
    ranked = sorted((-n, x) for n, x in zip(totals, seen, strict=True) if n >= min_documents)
    return Vocabulary([piece_hash(piece) for _, piece in ranked[:max_size]], subwords)
