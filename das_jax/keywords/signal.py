"""Keywords and marked passages as the paper's A: 1 on the tokens that should get attention."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from das_jax.data.examples import Examples
from das_jax.keywords import Keyword
from das_jax.text import phrases
from das_jax.text.tokens import Tokenizer, Tokens


def from_keywords(tokens: Tokens, labels: Sequence[Any], keywords: Sequence[Keyword]) -> np.ndarray:
    """Marks the tokens that are a keyword of their text's label."""
    word_ids = {word: index for index, word in enumerate(tokens.words)}
    label_ids = {label: index for index, label in enumerate(dict.fromkeys([None, *labels]))}
    size = len(word_ids)
    own = (k for k in keywords if k.label in label_ids)
    listed = [label_ids[k.label] * size + word_ids[k.word] for k in own]
    owners = np.fromiter(map(label_ids.__getitem__, labels), np.int64)

    def mark(texts: slice, part: Tokens) -> np.ndarray:
        own = np.isin(owners[texts][part.owners] * size + part.ids, listed)
        return own | np.isin(part.ids, listed)

    return np.concatenate(list(tokens.in_parts(mark)))


def from_phrases(
    tokens: Tokens, labels: Sequence[Any], entries: Sequence[Keyword], tokenizer: Tokenizer
) -> tuple[np.ndarray, np.ndarray]:
    """As `from_keywords`, for entries that a person typed; also numbers those that match."""
    wanted = tokenizer([entry.word for entry in entries])
    numbers = {label: number for number, label in enumerate(dict.fromkeys([None, *labels]))}
    meant = np.array([numbers.get(entry.label, -1) for entry in entries], np.int32)
    owners = np.fromiter(map(numbers.__getitem__, labels), np.int32)

    def mark(texts: slice, part: Tokens) -> tuple[np.ndarray, np.ndarray]:
        passages, which = phrases.find(part, wanted)
        own = (meant[which] == 0) | (meant[which] == owners[texts][passages.texts])
        return passages.take(own).marks(part), np.unique(which[own])

    marks, matched = map(np.concatenate, zip(*tokens.in_parts(mark), strict=True))
    return marks, np.unique(matched)


def for_each_label(
    tokens: Tokens, sets: Sequence[tuple[Any, ...]], mark: Callable[[Tokens, list[Any]], np.ndarray]
) -> np.ndarray:
    """Marks tokens once for each label of their text, as packed bits [tokens, bytes].

    `mark` takes texts with one label each. A token's first bit is for its text's first label.
    """
    sizes = np.fromiter(map(len, sets), int)
    bits = np.zeros((len(tokens.ids), (sizes.max(initial=1) + 7) // 8), np.uint8)
    for slot in range(sizes.max(initial=0)):
        for texts in np.array_split(
            found := np.flatnonzero(sizes > slot), 1 + len(found) // 10_000
        ):
            marks = mark(tokens.take(texts), [sets[text][slot] for text in texts.tolist()])
            bits[tokens.indices(texts)[marks], slot // 8] |= 128 >> slot % 8
    return bits


def with_rationales(signal: np.ndarray, tokens: Tokens, examples: Examples) -> np.ndarray:
    """In a text that has marked spans, the tokens that overlap them take the keywords' place."""

    def mark(texts: slice, part: Tokens) -> np.ndarray:
        spans = [example.rationale for example in examples[texts]]
        has_spans = np.fromiter(map(bool, spans), bool)[part.owners]
        marks = phrases.Passages.of(spans).marks(part)
        if signal.ndim > 1:  # The spans name no label, so they stand for each of the text's.
            has_spans, marks = has_spans[:, None], marks[:, None] * np.uint8(255)
        return np.where(has_spans, marks, signal[tokens.of(texts)])

    return np.concatenate(list(tokens.in_parts(mark)))
