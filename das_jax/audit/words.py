"""With no list: the words that matter more than they show, and those that each label leans on."""

import collections
from typing import NamedTuple

import numpy as np

from das_jax.audit import HIGHLIGHTS
from das_jax.audit.deletion import Subject
from das_jax.classifier.results import Record

_TRIED = 8  # Words of each text that are deleted. The others count as having no effect.
_LEAST_TEXTS, _LEAST_EFFECT = 3, 0.02
_WORDS, _WORDS_A_LABEL, _CASES = 15, 5, 10


class Effects(NamedTuple):
    """One row for each word of each text."""

    text: np.ndarray
    word: np.ndarray
    effect: np.ndarray  # The fall in the predicted label's probability without the word.
    attention: np.ndarray  # The word's share of that highlight.
    evidence: np.ndarray


def effects(subject: Subject, promise: np.ndarray) -> Effects:
    """Deletes each text's most likely important words, going by `promise` [tokens], one by one."""
    tokens, size = subject.tokens, len(subject.tokens.words)
    keys, row_of = np.unique(
        tokens.owners.astype(np.int64) * size + tokens.ids, return_inverse=True
    )
    text, word = np.divmod(keys, size)
    order = np.lexsort((-np.bincount(row_of, promise), text))
    tried = order[np.arange(len(order)) - np.searchsorted(text, text) < _TRIED]
    places = ((row, subject.places(text[row])) for row in tried)
    effect = np.zeros(len(keys))
    effect[tried] = subject.drops((text[row], at[row_of[at] != row]) for row, at in places)
    shown = (tokens.shares(getattr(subject.explained, name)) for name in HIGHLIGHTS)
    return Effects(text, word, effect, *(np.bincount(row_of, each) for each in shown))


def hidden(subject: Subject, found: Effects) -> list[Record]:
    """Lists the words whose mean effect most exceeds their share of a highlight."""
    counts = np.bincount(found.word)
    effect, attention, evidence = (np.bincount(found.word, values) for values in found[2:])
    # As if each word stood in a few more texts to no effect, so that chance does not lead the list.
    excess = (effect - np.minimum(attention, evidence)) / (counts + _LEAST_TEXTS)
    ranked = (n for n in np.argsort(-excess) if counts[n] >= _LEAST_TEXTS)
    totals = {"effect": effect, "attention": attention, "evidence": evidence}
    return [
        {"word": subject.tokens.words[n], "rows": int(counts[n])}
        | {name: float(total[n] / counts[n]) for name, total in totals.items()}
        for n in ranked
        if excess[n] > _LEAST_EFFECT
    ][:_WORDS]


def leanings(subject: Subject, found: Effects) -> list[Record]:
    """Lists, for each predicted label, the words whose deletion lowers its probability most."""
    predicted, records = subject.explained.label, []
    if subject.model.several:  # A text with no label is explained by its nearest miss.
        predicted = np.where(subject.explained.answers.best.astype(bool), predicted, -1)
    for label, rows in collections.Counter(predicted[predicted >= 0].tolist()).most_common():
        own = predicted[found.text] == label
        counts, effect = (np.bincount(found.word[own], w) for w in (None, found.effect[own]))
        words = [
            {
                "word": subject.tokens.words[n],
                "rows": int(counts[n]),
                "effect": float(effect[n] / counts[n]),
            }
            for n in np.argsort(-effect)[:_WORDS_A_LABEL]
            if effect[n] > _LEAST_EFFECT / 4 * rows
        ]
        records.append({"label": subject.model.labels[label], "rows": rows, "words": words})
    return records


def cases(subject: Subject, found: Effects) -> dict[int, Record]:
    """Finds the texts in which one word's effect most exceeds its share of a highlight."""
    excess = found.effect - np.minimum(found.attention, found.evidence)
    chosen: dict[int, Record] = {}
    for row in np.argsort(-excess):
        if len(chosen) == _CASES or excess[row] <= _LEAST_EFFECT:
            break
        record = {name: float(getattr(found, name)[row]) for name in ("effect", *HIGHLIGHTS)}
        chosen.setdefault(
            int(found.text[row]), {"word": subject.tokens.words[found.word[row]]} | record
        )
    return chosen
