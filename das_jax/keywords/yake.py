"""YAKE (Campos et al. 2020), for single words: five statistics of a word within its own text."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from das_jax.keywords import Source
from das_jax.keywords.votes import candidates, votes
from das_jax.text.tokens import Tokens, code_points

_SENTENCE_ENDS = frozenset(".!?。")


def score(source: Source) -> scipy.sparse.csr_array:
    """Scores words [lists, words] by the votes of all texts."""
    allowed = candidates(source.tokens)

    def by_text(rows: slice, part: Tokens) -> scipy.sparse.csr_array:
        texts, words, scores = word_scores(part, list(source.examples[rows].texts), allowed)
        return votes(texts, words, -scores, (len(part), len(part.words)))

    return source.summed(by_text)


def word_scores(
    tokens: Tokens, strings: Sequence[str], allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives (text, word, score) arrays for the `allowed` words of each text. Lower is better."""
    count, size = len(tokens), len(tokens.words)
    sentence = _sentence_numbers(tokens)
    at = np.flatnonzero(np.array([w[0].isalnum() for w in tokens.words], bool)[tokens.ids])
    owner, ids, sentence = tokens.owners[at].astype(np.int64), tokens.ids[at], sentence[at]
    pairs, term, frequency = np.unique(owner * size + ids, return_inverse=True, return_counts=True)
    texts, words = np.divmod(pairs, size)
    kept, terms = allowed[words], len(pairs)

    def by_text(values: np.ndarray) -> np.ndarray:
        """The mean over a text's allowed words, for each of its words."""
        totals = np.bincount(texts, values * kept, count)
        return (totals / np.maximum(np.bincount(texts, kept, count), 1))[texts]

    def largest(owners: np.ndarray, values: np.ndarray) -> np.ndarray:
        found = np.zeros(count)
        np.maximum.at(found, owners, values)
        return found[texts]

    opens = (np.diff(sentence, prepend=-1) != 0) | (np.diff(owner, prepend=-1) != 0)
    capital, acronym = (marks[at] for marks in _capitals(tokens, strings))
    cased = (np.bincount(term, marks, terms) for marks in (capital & ~acronym & ~opens, acronym))
    case = np.maximum(*cased) / (1 + np.log(frequency))

    # Each word's distinct sentences, in order.
    holder, held = np.divmod(np.unique(term * (len(at) + 1) + sentence), len(at) + 1)
    spans = np.bincount(holder, minlength=terms)
    first = np.cumsum(spans) - spans
    position = np.log(np.log(3 + (held[first + (spans - 1) // 2] + held[first + spans // 2]) / 2))
    spread = spans / (largest(owner, sentence) + 1)

    mean = by_text(frequency)
    normalised = frequency / np.maximum(mean + np.sqrt(by_text((frequency - mean) ** 2)), 1)

    lettered = np.array([not any(map(str.isdigit, w)) for w in tokens.words], bool)[ids]
    beside = (np.diff(at) == 1) & ~opens[1:] & lettered[1:] & lettered[:-1]
    left, right = term[:-1][beside], term[1:][beside]
    distinct = np.divmod(np.unique(left * terms + right), max(terms, 1))
    variety = sum(
        np.bincount(kinds, minlength=terms) / np.maximum(np.bincount(every, minlength=terms), 1)
        for kinds, every in zip(distinct, (left, right), strict=True)
    )
    relatedness = 1 + variety * frequency / largest(texts, frequency)

    scores = position * relatedness / (case + (normalised + spread) / relatedness)
    return texts[kept], words[kept], scores[kept]


def _sentence_numbers(tokens: Tokens) -> np.ndarray:
    """[tokens], from 0 in each text. A run of signs ends one sentence."""
    ends = np.array([word in _SENTENCE_ENDS for word in tokens.words], bool)[tokens.ids]
    is_word = np.array([word[0].isalnum() for word in tokens.words], bool)[tokens.ids]
    at = np.flatnonzero(is_word)
    after_end = np.diff(np.cumsum(ends)[at], prepend=0) > 0
    numbers, owners = np.cumsum(after_end), tokens.owners[at]
    found = np.zeros(len(tokens.ids), np.int64)
    found[at] = numbers - numbers[np.searchsorted(owners, owners)]
    return found


def _capitals(tokens: Tokens, strings: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """[tokens]: whether each starts with a capital as it was typed, and is all capitals."""
    upper = np.strings.isupper(code_points("".join(strings)).view("<U1"))
    origin = np.cumsum([0, *map(len, strings)])[tokens.owners]
    starts, ends = origin + tokens.starts, origin + tokens.ends
    before = np.append(0, np.cumsum(upper))
    return upper[starts], before[ends] - before[starts] == ends - starts
