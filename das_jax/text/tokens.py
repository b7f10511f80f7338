"""Strings to normalised tokens, with offsets into the original strings.

jieba places the boundaries next to Chinese characters; elsewhere a token is a word, a number or
one sign. Other scripts without spaces fall back to their smallest parts: in Japanese a hiragana or
a run of katakana, and in Thai, Lao, Khmer and Burmese a consonant with its vowels and marks.
Boundaries are found for many texts at once, on an array of code points.
"""

import collections
import dataclasses
import functools
import importlib.metadata
import itertools
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import regex

from das_jax.support import parallel

Result = TypeVar("Result")

_UNSEEN, _SPACE, _HAN, _KATAKANA, _BEFORE, _AFTER, _UNSPACED, _LETTER, _DIGIT, _MARK, _SIGN = range(
    11
)
_KINDS = regex.compile(
    r"([\s\p{Cc}\u200b\ufeff])|([\p{Han}&&\p{L}]|〇)|([\p{Katakana}&&\p{L}]|ー)"
    r"|([เ-ไເ-ໄ])|([ะาำๅະາຳ])"  # Vowels that are written before and after their consonant.
    r"|([[\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&\p{L}])|(\p{L})|(\p{N})"
    r"|([\p{M}\p{Cf}\p{Emoji_Modifier}])|(.)",
    regex.V1 | regex.DOTALL,
)
_ANY_HAN = regex.compile(r"\p{Han}")
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Variation_Selector}]")
_QUOTES = str.maketrans("‘’“”", "''\"\"")

_STACKERS = (0x17D2, 0x1039)  # Khmer and Burmese marks that put the next consonant underneath.

# Filled as characters are met: classifying all of Unicode would take seconds at every start.
_kind = np.zeros(0x110000, np.uint8)
_folded = np.zeros(0x110000, np.uint32)


@functools.lru_cache(maxsize=1 << 17)
def normalise(word: str) -> str:
    """Folds a token's case, character width and quotation marks, and drops invisible characters."""
    folded = unicodedata.normalize("NFKC", word).casefold().translate(_QUOTES).replace(" ", "")
    return _INVISIBLE.sub("", folded) or word


def code_points(text: str) -> np.ndarray:
    """Converts a string to an array of its code points."""
    return np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)


def _string(points: np.ndarray) -> str:
    return points.tobytes().decode("utf-32-le")


def _classify(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each code point's normal form, where that is one character too, and its kind."""
    kinds = _kind.take(points)
    if not kinds.all():
        for point in np.unique(points[kinds == _UNSEEN]).tolist():
            normal = normalise(chr(point))
            character = normal if len(normal) == 1 else chr(point)
            _folded[point] = ord(character)
            _kind[point] = _KINDS.match(character).lastindex
        kinds = _kind.take(points)
    return _folded.take(points), kinds


def has_han(text: str) -> bool:
    """Whether a text has a Chinese character."""
    return not text.isascii() and _ANY_HAN.search(text) is not None


def ragged_range(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges [start, start + length), one after another."""
    ends = np.cumsum(lengths)
    return np.repeat(starts - ends + lengths, lengths) + np.arange(ends[-1] if len(ends) else 0)


def ragged_runs(bounds: np.ndarray, size: int) -> Iterator[slice]:
    """Runs of neighbouring texts with about `size` tokens each."""
    edges = np.flatnonzero(np.diff(bounds[:-1] // size)) + 1
    return itertools.starmap(slice, itertools.pairwise([0, *edges.tolist(), len(bounds) - 1]))


@dataclasses.dataclass(frozen=True)
class Tokens:
    """The tokens of many texts, end to end. Text `i` has those in `bounds[i]:bounds[i + 1]`."""

    words: list[str]  # The distinct tokens, in order of first use.
    ids: np.ndarray  # [tokens], into `words`.
    starts: np.ndarray  # [tokens], code point offsets into the token's own text.
    ends: np.ndarray
    bounds: np.ndarray  # [texts + 1]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """Each text's number of tokens."""
        return np.diff(self.bounds)

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """[tokens]: the text that each token belongs to."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @functools.cached_property
    def chinese(self) -> bool:
        """Whether over a third of the tokens are Chinese; the rest is often signs and numbers."""
        return 3 * np.fromiter(map(has_han, self.words), bool)[self.ids].sum() > len(self.ids)

    def counted(self, marks: np.ndarray) -> np.ndarray:
        """Counts each text's marked tokens."""
        return np.diff(np.flatnonzero(marks).searchsorted(self.bounds))

    def shares(self, weights: np.ndarray) -> np.ndarray:
        """Computes each token's share [tokens] of its text's total absolute weight."""
        sizes = np.abs(weights)
        return sizes / np.maximum(np.bincount(self.owners, sizes, len(self)), 1e-30)[self.owners]

    def words_of(self, text: int) -> list[str]:
        """Lists one text's tokens."""
        return [self.words[i] for i in self.ids[self.bounds[text] : self.bounds[text + 1]].tolist()]

    def keep(self, kept: np.ndarray, lengths: np.ndarray) -> "Tokens":
        """Makes new texts of these `lengths` from the tokens at the indices `kept`."""
        bounds = np.append(0, np.cumsum(lengths, dtype=np.int64))
        return Tokens(self.words, self.ids[kept], self.starts[kept], self.ends[kept], bounds)

    def indices(self, texts: np.ndarray) -> np.ndarray:
        """Gives the indices of all tokens of the chosen texts."""
        return ragged_range(self.bounds[:-1][texts], self.lengths[texts])

    def take(self, texts: np.ndarray) -> "Tokens":
        """Selects whole texts."""
        return self.keep(self.indices(texts), self.lengths[texts])

    def join(self, more: "Tokens") -> "Tokens":
        """Appends other texts."""
        numbers = {word: n for n, word in enumerate(dict.fromkeys(self.words + more.words))}
        ids = np.fromiter(map(numbers.__getitem__, more.words), np.int32)[more.ids]
        theirs = ids, more.starts, more.ends, self.bounds[-1] + more.bounds[1:]
        ours = self.ids, self.starts, self.ends, self.bounds
        return Tokens(list(numbers), *map(np.append, ours, theirs))

    def cut(self, max_tokens: int) -> "Tokens":
        """Keeps the first `max_tokens` of each text; 0 keeps all."""
        lengths = np.minimum(self.lengths, max_tokens)
        return self.keep(ragged_range(self.bounds[:-1], lengths), lengths) if max_tokens else self

    def of(self, texts: slice) -> slice:
        """Where the tokens of neighbouring texts lie."""
        return slice(self.bounds[texts.start], self.bounds[texts.stop])

    def part(self, texts: slice) -> "Tokens":
        """Neighbouring texts. Unlike `take` it copies nothing, so a mapped array stays unread."""
        bounds, at = self.bounds[texts.start : texts.stop + 1], self.of(texts)
        return Tokens(self.words, self.ids[at], self.starts[at], self.ends[at], bounds - bounds[0])

    def in_parts(
        self, work: Callable[[slice, "Tokens"], Result], size: int = 1 << 19
    ) -> Iterator[Result]:
        """What `work` gives for each run of texts with about `size` tokens, on several cores."""
        runs = ragged_runs(self.bounds, size)
        return parallel.in_threads(lambda texts: work(texts, self.part(texts)), runs)

    def renumbered(self, texts: np.ndarray) -> "Tokens":
        """Some of the texts, with only their own words and no offsets: what counting needs."""
        lengths = self.lengths[texts]
        ids = self.ids[self.indices(texts)]
        used = np.bincount(ids, minlength=len(self.words)) > 0
        words = list(itertools.compress(self.words, used.tolist()))
        ids, nowhere = (np.cumsum(used, dtype=np.int32) - 1)[ids], np.zeros(0, np.int32)
        return Tokens(words, ids, nowhere, nowhere, np.append(0, np.cumsum(lengths)))


def _for_jieba(points: np.ndarray, rules: int) -> str:
    """jieba's dictionary spells B超 and X光 with capitals."""
    small = (points >= ord("a")) & (points <= ord("z")) & (rules > 1)
    return _string(points - np.uint32(32) * small)


@functools.lru_cache(maxsize=4)
def _jieba(dictionary: tuple[tuple[str, int | None], ...], rules: int) -> Any:
    import rjieba

    if not dictionary:
        return rjieba
    private = rjieba.Jieba()
    for word, frequency in dictionary:
        private.add_word(_for_jieba(_classify(code_points(word))[0], rules), frequency, None)
    return private


def _pairs(points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The two characters at each start, as one number."""
    return points[starts].astype(np.int64) << 21 | points[starts + 1]


class Tokenizer:
    """Splits texts into tokens. `dictionary` has extra jieba words, with frequencies or None.

    `rules` is the config's `text.rules`: a stored model keeps the tokens that it was trained on.
    """

    def __init__(self, dictionary: Sequence[tuple[str, int | None]] = (), rules: int = 2) -> None:
        self.dictionary, self.rules = [(word, frequency) for word, frequency in dictionary], rules

    def __repr__(self) -> str:
        return f"Tokenizer({self.segmenter()}, {self.dictionary}, {self.rules})"  # A store's key.

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Tokenizer, (self.dictionary, self.rules)  # scikit-learn copies; jieba cannot be.

    @staticmethod
    def segmenter() -> str:
        """Names the Chinese segmenter and its version, which a model records."""
        return f"rjieba {importlib.metadata.version('rjieba')}"

    @functools.cached_property
    def _cut(self) -> Callable[[str], list[str]]:
        return _jieba(tuple(self.dictionary), self.rules).cut

    @functools.cached_property
    def _entries(self) -> dict[int, dict[int, set[str]]]:
        """The dictionary's words that jieba is not asked about, such as C++, by start and size."""
        entries: dict[int, dict[int, set[str]]] = {}
        for word, _ in self.dictionary if self.rules > 1 else ():
            points, kinds = _classify(code_points(word))
            plain = set(kinds.tolist()) <= {_HAN, _LETTER, _DIGIT}
            if len(word) > 1 and not plain and _SPACE not in kinds:
                sizes = entries.setdefault(int(_pairs(points, np.zeros(1, int))[0]), {})
                sizes.setdefault(len(word), set()).add(_string(points))
        return entries

    def __call__(self, texts: Sequence[str]) -> Tokens:
        """Tokenises a batch of texts."""
        spellings: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        parts = [self._split(run, spellings) for run in parallel.runs(texts)]
        ids, starts, ends, lengths = map(np.concatenate, zip(*parts, strict=True))
        words: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        merged = np.fromiter(map(words.__getitem__, map(normalise, spellings)), np.int32)
        bounds = np.concatenate([[0], np.cumsum(lengths)])
        return Tokens(list(words), merged[ids], starts, ends, bounds)

    def _split(self, texts: Sequence[str], spellings: dict[str, int]) -> tuple[np.ndarray, ...]:
        # Every text follows a line break, so no token spans two texts or touches an array's end.
        points, kinds = _classify(code_points("\n".join(["", *texts, ""])))
        origins = np.cumsum([1, *(len(text) + 1 for text in texts)])
        inside = kinds != _SPACE
        joined = self._joined(points, kinds, origins) & inside[1:] & inside[:-1]
        if self._entries:
            self._join_entries(points, joined)
        starts = np.flatnonzero(inside[1:] & ~joined) + 1
        ends = np.flatnonzero(inside[:-1] & ~joined) + 1

        # One call to str.split makes all the token strings far faster than slicing would.
        spaced = np.insert(np.where(inside, points, ord(" ")), starts, ord(" "))
        ids = np.fromiter(map(spellings.__getitem__, _string(spaced).split()), np.int32, len(ends))

        lengths = np.diff(np.searchsorted(starts, origins))
        origin = np.repeat(origins[:-1], lengths)
        return ids, (starts - origin).astype(np.int32), (ends - origin).astype(np.int32), lengths

    def _join_entries(self, points: np.ndarray, joined: np.ndarray) -> None:
        """Makes one token of each run of whole tokens that spells an entry; the longest wins."""
        starts, text, done = np.flatnonzero(~joined[:-1]) + 1, _string(points), 0
        pairs = _pairs(points, starts)
        likely = np.isin(pairs, list(self._entries))
        for start, pair in zip(starts[likely].tolist(), pairs[likely].tolist(), strict=True):
            for size, words in sorted(self._entries[pair].items(), reverse=True):
                end = start + size
                if start >= done and text[start:end] in words and not joined[end - 1]:
                    joined[start : end - 1], done = True, end

    def _joined(self, points: np.ndarray, kinds: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """[characters - 1]: whether each character and the next belong to one token."""
        if self.rules == 1:
            kinds = np.where((kinds > _HAN) & (kinds < _LETTER), np.uint8(_LETTER), kinds)
        marks = kinds == _MARK
        if marks.any():  # A mark has the kind of the character that it sits on.
            kinds = kinds[np.maximum.accumulate(np.where(marks, 0, np.arange(len(kinds))))]
        letter, digit, han = kinds == _LETTER, kinds == _DIGIT, kinds == _HAN
        wordy = letter | digit
        middle = points[1:-1]
        wordy[1:-1] |= (middle == ord("'")) & letter[:-2] & letter[2:]
        wordy[1:-1] |= (middle == ord(".")) & digit[:-2] & digit[2:]
        joined = wordy[:-1] & wordy[1:]
        if (unspaced := (kinds > _HAN) & (kinds < _LETTER)).any():
            bound = (
                (kinds[:-1] == _BEFORE) | (kinds[1:] == _AFTER) | np.isin(points[:-1], _STACKERS)
            )
            bound |= (kinds[:-1] == _KATAKANA) & (kinds[1:] == _KATAKANA)
            joined |= bound & unspaced[:-1] & unspaced[1:]
        if han.any():
            text = _for_jieba(points, self.rules)
            pieces = map(self._cut, (text[a:b] for a, b in itertools.pairwise(origins)))
            sizes = np.fromiter(map(len, itertools.chain.from_iterable(pieces)), np.int32)
            same_piece = np.ones(len(joined), bool)
            same_piece[np.cumsum(sizes)[:-1]] = same_piece[0] = False
            joined |= same_piece & (han[:-1] | han[1:])
        return joined | marks[1:] | (points[:-1] == 0x200D)  # U+200D glues emoji together.
