"""Keywords and marked passages as the paper's A: 1 on the tokens that should get attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from das_jax.data.rows import Spans
from das_jax.keywords import Keyword
from das_jax.text import phrases
from das_jax.text.tokens import Tokenizer, Tokens


def from_keywords(tokens: Tokens, labels: Sequence[Any], keywords: Sequence[Keyword]) -> np.ndarray:
    """Marks the tokens that are a keyword of their text's label."""
    word_ids = {word: index for index, word in enumerate(tokens.words)}
    label_ids = {label: index for index, label in enumerate(dict.fromkeys([None, *labels]))}
    size = len(word_ids)
    listed = [label_ids[k.label] * size + word_ids[k.word] for k in keywords]
    token_labels = np.array([label_ids[label] for label in labels], np.int64)[tokens.owners]
    return np.isin(token_labels * size + tokens.ids, listed) | np.isin(tokens.ids, listed)


def from_phrases(
    tokens: Tokens, labels: Sequence[Any], entries: Sequence[Keyword], tokenizer: Tokenizer
) -> tuple[np.ndarray, list[str]]:
    """As `from_keywords`, for entries that a person typed; also gives those that match nothing."""
    passages, which = phrases.find(tokens, tokenizer([entry.word for entry in entries]))
    numbers = {label: number for number, label in enumerate(dict.fromkeys([None, *labels]))}
    meant = np.array([numbers.get(entry.label, -1) for entry in entries], np.int32)[which]
    own = (meant == 0) | (meant == np.array([numbers[label] for label in labels])[passages.texts])
    unmatched = np.setdiff1d(np.arange(len(entries)), which[own])
    return passages.take(own).marks(tokens), [entries[index].word for index in unmatched]


def with_rationales(signal: np.ndarray, tokens: Tokens, rationales: Sequence[Spans]) -> np.ndarray:
    """In a text that has marked spans, the tokens that overlap them take the keywords' place."""
    has_spans = np.fromiter(map(bool, rationales), bool)[tokens.owners]
    return np.where(has_spans, phrases.Passages.of(rationales).marks(tokens), signal)
