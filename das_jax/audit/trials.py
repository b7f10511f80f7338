"""Trials of listed words: how far the answers move when the words are deleted, swapped or planted.

This module only measures. `verdicts` judges the records.
"""

import collections
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from das_jax.audit import HIGHLIGHTS, edits
from das_jax.audit.deletion import affordable
from das_jax.audit.measures import estimate
from das_jax.classifier import results
from das_jax.classifier.model import Explained, Model
from das_jax.classifier.output import Answers
from das_jax.classifier.results import Record
from das_jax.data.examples import Example, Text
from das_jax.text import listed
from das_jax.text.listed import Matches
from das_jax.text.phrases import Passages
from das_jax.text.vocabulary import document_counts

TEXTS, MORE_TEXTS = 100, 400  # In a first trial, and in one that must settle a doubt.
_POOL, _POOL_BUDGET = 2000, 400_000  # The texts that words are planted in and controls come from.
_CONTROLS, _CONTROL_TEXTS = 5, 40


class Measured(NamedTuple):
    """A trial's record, and the label without the words of the text that they moved most."""

    record: Record
    label: int


class Trials:
    """A model, the distinct texts in a seeded random order, and where the entries stand in them."""

    def __init__(
        self, model: Model, texts: Sequence[Text], lines: Sequence[tuple[str, ...]]
    ) -> None:
        order = np.random.default_rng(0).permutation(len(texts))
        examples = (Example.of(texts[row]) for row in order)
        self.model, self.texts = model, list({(e.text, e.mask): e for e in examples}.values())
        self.words = [word for line in lines for word in line]
        # Each entry of a line becomes the next one.
        self.partners = [
            word if len(line) > 1 else None for line in lines for word in line[1:] + line[:1]
        ]
        self.found = listed.find([example.text for example in self.texts], self.words)
        self._pool = _Pool(model, self.texts[:_POOL], self.found.passages)

    def holding(self, entries: Sequence[int]) -> np.ndarray:
        """Gives the texts that hold any of these entries."""
        return np.unique(self.found.passages.texts[np.isin(self.found.entries, entries)])

    def as_found(self, entries: Sequence[int], most: int, budget: float = np.inf) -> Measured:
        """Tests entries in the texts that hold them: up to `most`, within a budget of tokens."""
        rows = self.holding(entries)[:most]
        lengths = self.model.preprocessor([self.texts[row] for row in rows]).tokens.lengths
        rows = rows[: affordable(self.model, lengths, budget, TEXTS)]
        found = self.found.take(np.isin(self.found.entries, entries))
        pairs = set(zip(found.entries.tolist(), found.passages.texts.tolist(), strict=True))
        counts = collections.Counter(entry for entry, _ in pairs).values()
        control = self._pool.deleting([count / len(self.texts) for count in counts])
        found = found.take(np.isin(found.passages.texts, rows))
        found = found._replace(passages=_within(found.passages, rows))
        record, label = self._measure([self.texts[row] for row in rows], found)
        return Measured({"kind": "found", **record, "control": control}, label)

    def planted(self, entry: int, most: int, label: int | None = None) -> Measured | None:
        """Plants an entry in up to `most` texts of each predicted label in turn, or of one `label`.

        Gives None if no text lacks the entry, or it has no visible character.
        """
        pool, word = self._pool, self.words[entry]
        rows = pool.hosts(label)
        rows = rows[~np.isin(rows, self.holding([entry]))][:most]
        if not len(rows) or not listed.key(word):
            return None
        # A third are in the other grammatical number, which the model may know by itself.
        numbers = np.resize([0, 0, -1 if listed.inflected(word, -1) != word else 1], len(rows))
        forms, masked = [listed.inflected(word, n) for n in numbers], self._is_masked(entry)
        texts = [pool.planted(row, form, masked) for row, form in zip(rows, forms, strict=True)]
        starts = pool.slots[rows] + 1
        places = Passages(np.arange(len(rows)), starts, starts + list(map(len, forms)))
        found = Matches(places, np.full(len(rows), entry), numbers, np.full(len(rows), "", object))
        record, moved_most = self._measure(texts, found)
        kind: Record = {"kind": "planted"}
        if label is not None:
            kind = {"kind": "planted_in_label", "label": self.model.labels[label]}
        size = len(self.model.preprocessor.tokenizer([word]).ids)
        return Measured(kind | record | {"control": pool.planting(label, size)}, moved_most)

    def _is_masked(self, entry: int) -> bool:
        """Whether the data masks the entry wherever it stands, as it then would a planted one."""
        places = np.transpose(self.found.passages.take(self.found.entries == entry))
        return bool(len(places)) and all(
            any(a <= start and end <= b for a, b in self.texts[text].mask or ())
            for text, start, end in places
        )

    def _measure(self, texts: list[Example], found: Matches) -> Measured:
        deleted = edits.replaced(texts, found.passages, [" "] * len(found.entries))
        changed = {"deleted": self.model.predict(deleted)}
        explained = self._explain(texts, changed["deleted"])
        shown = _shown(explained, found.passages)
        if any(partners := edits.partner_forms(found, self.partners)):
            swapped = edits.replaced(texts, found.passages, partners)
            other = self._explain(swapped, changed["deleted"])
            changed["swapped"] = other.answers
            # If only "she" decides, swapping moves the texts with "he" too, whose highlights have
            # nothing to show. So each text counts in the version that highlights its word more.
            words = [*dict.fromkeys(filter(None, partners))]
            theirs = _shown(other, listed.find([e.text for e in swapped], words).passages)
            shown |= {name: np.maximum(shown[name], theirs[name]) for name in HIGHLIGHTS}
        record: Record = {"tested_rows": len(texts)}
        moved = {
            name: _moved(self.model, explained.answers, after) for name, after in changed.items()
        }
        for name, after in changed.items():
            record[name] = estimate(moved[name])._asdict() | {
                "largest": float(moved[name].max()),
                "changed_answers": float(np.mean(after.best != explained.answers.best)),
            }
        effect = np.max(list(moved.values()), axis=0)
        record["shares"] = {
            n: float(np.average(x, weights=effect + 1e-9)) for n, x in shown.items()
        }
        record["most_moved"] = texts[effect.argmax()].place
        return Measured(record, int(changed["deleted"].top[effect.argmax()]))

    def _explain(self, texts: list[Example], without: Answers) -> Explained:
        """Of several labels, explains the one whose probability differs most `without` a word."""
        if not self.model.several:
            return self.model.explain(texts)
        read = self.model.preprocessor(texts)
        change = self.model.classify(read).probabilities - without.probabilities
        return self.model.explain(read, np.abs(change).argmax(axis=1))


class _Pool:
    """Texts to plant words in, and their unlisted words, which serve as controls."""

    def __init__(self, model: Model, texts: list[Example], entries: Passages) -> None:
        read = model.preprocessor(texts)
        count = affordable(model, read.tokens.lengths, _POOL_BUDGET, MORE_TEXTS)
        tokens = read.tokens.take(np.arange(count))
        self.model, self.texts, self.tokens = model, texts[:count], tokens
        self.readable = np.flatnonzero(tokens.lengths)
        # Before a token that the model reads, so never in a part that is cut off or removed.
        places = np.random.default_rng(0).integers(tokens.lengths[self.readable])
        self.slots = np.zeros(count, int)
        self.slots[self.readable] = tokens.starts[tokens.bounds[self.readable] + places]
        self.documents = document_counts(tokens)
        self.free = np.array([word[0].isalpha() for word in tokens.words], bool)
        self.free &= self.documents > 0
        self.free[tokens.ids[entries.take(entries.texts < count).marks(tokens)]] = False
        self._deleting, self.planting = functools.cache(self._delete), functools.cache(self._plant)

    @functools.cached_property
    def labels(self) -> np.ndarray:
        """The predicted label of each readable text; of several, the strongest."""
        return results.predict_all(self.model, self.texts).top[self.readable]

    def hosts(self, label: int | None) -> np.ndarray:
        """Orders the texts so that labels take turns, or gives one label's from the other end."""
        if label is not None:
            return self.readable[self.labels == label][::-1]
        order = np.argsort(self.labels, kind="stable")
        turn = np.arange(len(order)) - np.searchsorted(self.labels[order], self.labels[order])
        return self.readable[order[np.lexsort((order, turn))]]

    def planted(self, row: int, word: str, masked: bool = False) -> Example:
        """Plants a word in one text, always at the same place."""
        return edits.planted(self.texts[row], int(self.slots[row]), word, masked)

    def deleting(self, frequencies: Sequence[float]) -> Record:
        """Measures deleting other lists, whose words stand in like shares of the texts."""
        # Rounded to powers of two, so that the entries of a long list share their controls.
        counts = np.maximum(np.multiply(frequencies, len(self.texts)), 8)
        return self._deleting(tuple(sorted(2 ** np.log2(counts).round(), reverse=True)))

    def _delete(self, counts: tuple[float, ...]) -> Record:
        tokens, lists, effects = self.tokens, self._control_words(counts), []
        for words in lists:
            at = np.isin(tokens.ids, words)
            rows = np.unique(tokens.owners[at])[:_CONTROL_TEXTS]
            at &= np.isin(tokens.owners, rows)
            found = _within(Passages(tokens.owners, tokens.starts, tokens.ends).take(at), rows)
            texts = [self.texts[row] for row in rows]
            without = edits.replaced(texts, found, [" "] * at.sum())
            effects.append(_moved(self.model, *map(self.model.predict, (texts, without))).mean())
        return self._control(lists, effects)

    def _plant(self, label: int | None, size: int) -> Record:
        """Measures planting `size` of the texts' rarest words: any stray word disturbs a text."""
        rows, lists = self.hosts(label)[:_CONTROL_TEXTS], self._control_words([1] * size)
        phrases = (" ".join(self.tokens.words[n] for n in words) for words in [[], *lists])
        plain, *others = (
            self.model.predict([self.planted(row, phrase) for row in rows]) for phrase in phrases
        )
        return self._control(lists, [_moved(self.model, plain, each).mean() for each in others])

    def _control_words(self, counts: Sequence[float]) -> list[list[int]]:
        """Makes lists of unlisted words that stand in about `counts` texts each."""
        free, lists = self.free.copy(), [list[int]() for _ in range(_CONTROLS)]
        logs = np.log(np.maximum(self.documents, 1))
        for words in lists:
            for count in counts[: free.sum()]:
                words.append(int(np.where(free, np.abs(logs - np.log(count)), np.inf).argmin()))
                free[words[-1]] = False
        return list(filter(None, lists))

    def _control(self, lists: list[list[int]], effects: list[float]) -> Record:
        words = [[self.tokens.words[n] for n in each[:10]] for each in lists]
        return {"mean": float(np.median(effects or [0])), "words": words}


def _within(passages: Passages, rows: np.ndarray) -> Passages:
    """Numbers the passages' texts by their places in the ascending `rows`."""
    return passages._replace(texts=np.searchsorted(rows, passages.texts))


def _moved(model: Model, before: Answers, after: Answers) -> np.ndarray:
    """For each text, how much probability moves."""
    return model.rule.moved(before.probabilities, after.probabilities)


def _shown(explained: Explained, passages: Passages) -> dict[str, np.ndarray]:
    """The passages' share in each text of each highlight, and of the tokens ("even")."""
    tokens, marks = explained.tokens, passages.marks(explained.tokens)
    weights = {name: getattr(explained, name) for name in HIGHLIGHTS}
    return {
        name: np.bincount(tokens.owners, tokens.shares(values) * marks, len(tokens))
        for name, values in (weights | {"even": np.ones(len(marks))}).items()
    }
