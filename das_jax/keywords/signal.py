"""Keywords and marked passages as the paper's A: 1 on the tokens that should get attention."""

from collections.abc import Sequence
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
    listed = [label_ids[k.label] * size + word_ids[k.word] for k in keywords]
    owners = np.fromiter(map(label_ids.__getitem__, labels), np.int64)

    def mark(texts: slice, part: Tokens) -> np.ndarray:
        own = np.isin(owners[texts][part.owners] * size + part.ids, listed)
        return own | np.isin(part.ids, listed)

    return np.concatenate(list(tokens.in_parts(mark)))


def from_phrases(
    tokens: Tokens, labels: Sequence[Any], entries: Sequence[Keyword], tokenizer: Tokenizer
) -> tuple[np.ndarray, list[str]]:
    """As `from_keywords`, for entries that a person typed; also gives those that match nothing."""
    wanted = tokenizer([entry.word for entry in entries])
    numbers = {label: number for number, label in enumerate(dict.fromkeys([None, *labels]))}
    meant = np.array([numbers.get(entry.label, -1) for entry in entries], np.int32)
    owners = np.fromiter(map(numbers.__getitem__, labels), np.int32)

    def mark(texts: slice, part: Tokens) -> tuple[np.ndarray, np.ndarray]:
        passages, which = phrases.find(part, wanted)
        own = (meant[which] == 0) | (meant[which] == owners[texts][passages.texts])
        return passages.take(own).marks(part), np.unique(which[own])

    marks, matched = map(np.concatenate, zip(*tokens.in_parts(mark), strict=True))
    return marks, [entries[index].word for index in np.setdiff1d(range(len(entries)), matched)]


def with_rationales(signal: np.ndarray, tokens: Tokens, examples: Examples) -> np.ndarray:
    """In a text that has marked spans, the tokens that overlap them take the keywords' place."""

    def mark(texts: slice, part: Tokens) -> np.ndarray:
        spans = [example.rationale for example in examples[texts]]
        has_spans = np.fromiter(map(bool, spans), bool)[part.owners]
        return np.where(has_spans, phrases.Passages.of(spans).marks(part), signal[tokens.of(texts)])

    return np.concatenate(list(tokens.in_parts(mark)))
