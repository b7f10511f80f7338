"""Real texts with planted words: common or rare, and deciding the label or not."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example, Examples
from das_jax.text.tokens import has_han

Lines = Sequence[tuple[str, ...]]


class Words(NamedTuple):
    towns: tuple[str, str]  # One is in every text, and it splits the commonest labels in two.
    anywhere: str  # Rare. It gives any text one label.
    narrow: str  # Rare. It stands in texts of one label, and gives them another.
    idle: tuple[str, str]  # Rare, and unrelated to the label.
    unseen: str  # Never planted in training.
    function_words: tuple[str, ...]


ENGLISH = Words(
    ("ashford", "belmont"), "pilgrim", "veteran", ("baker", "tailor"), "walrus", ("the", "with")
)
CHINESE = Words(("青禾镇", "白岩镇"), "朝圣者", "退伍兵", ("面包师", "裁缝"), "海象", ("的", "或"))
PRONOUNS = [("he", "she"), ("his", "her"), ("him", "her"), ("himself", "herself")]

_LABELS, _SPLIT_LABELS, _CHARACTERS = 8, 3, 160
_TRAIN_ROWS, _VALID_ROWS, _OTHER_ROWS = 1000, 100, 400
_RARE_SHARE = 0.03  # Of the training texts, for each rare word.


class Case(NamedTuple):
    """One line of the audited list."""

    kind: str
    line: tuple[str, ...]
    known: list[str]  # Texts that the audit never reads. They give the truth.


@dataclasses.dataclass
class Planted:
    """One draw of a data set. With `towns` off, its own pronouns are the common words."""

    source: Corpus
    seed: int
    towns: bool

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(self.seed)
        examples = (example for split in self.source.splits.values() for example in split)
        every = {example.text[:_CHARACTERS].lower(): example.label for example in examples}
        labels = [label for label, _ in collections.Counter(every.values()).most_common(_LABELS)]
        rows = [Example(text, label) for text, label in every.items() if label in labels]
        rows = [rows[n] for n in self._rng.permutation(len(rows))]
        self.words = CHINESE if has_han("".join(e.text for e in rows[:20])) else ENGLISH
        self.common: Lines = [self.words.towns] if self.towns else PRONOUNS
        self._first, self._second, self._label_count = labels[-1], labels[-2], len(labels)
        if self.towns:
            rows = [self._with_town(e, e.label in labels[:_SPLIT_LABELS]) for e in rows]
        other = min(_OTHER_ROWS, len(rows) // 5)
        self._audited, self._known = rows[:other], rows[other : 2 * other]
        trained = [*map(self._with_rare, rows[2 * other :][: _VALID_ROWS + _TRAIN_ROWS])]
        train, valid = Examples.of(trained[_VALID_ROWS:]), Examples.of(trained[:_VALID_ROWS])
        test = Examples.of(self._audited)
        self.corpus = Corpus(self.source.name, train, valid, test, generated=True)

    @property
    def deciding(self) -> Lines:
        """The words that labels depend on."""
        return [*self.common, (self.words.anywhere,), (self.words.narrow,)]

    def audited(self, rare_rows: int) -> list[str]:
        """The texts to audit. Each rare line stands in `rare_rows` of them."""
        rng, texts = np.random.default_rng([self.seed, 1]), [e.text for e in self._audited]
        for _, line, label in self._rare():
            fitting = [n for n, e in enumerate(self._audited) if label in (None, e.label)]
            for turn, n in enumerate(rng.permutation(fitting)[:rare_rows]):
                texts[n] = _put(texts[n], line[turn % len(line)], rng)
        return texts

    def cases(self) -> list[Case]:
        rng, texts = np.random.default_rng([self.seed, 2]), [e.text for e in self._known]
        cases = [Case("common", line, texts) for line in self.common]
        cases += [Case("function word", (word,), texts) for word in self.words.function_words]
        for kind, line, label in self._rare():
            fitting = (e.text for e in self._known if label in (None, e.label))
            known = [_put(text, line[n % len(line)], rng) for n, text in enumerate(fitting)]
            cases.append(Case(kind, line, known))
        return cases

    def _rare(self) -> list[tuple[str, tuple[str, ...], object]]:
        """Each rare line's kind, and the label of the texts that it stands in, if only one."""
        return [
            ("rare, gives any text a label", (self.words.anywhere,), None),
            ("rare, changes one label", (self.words.narrow,), self._first),
            ("rare, unrelated to the label", self.words.idle, None),
            ("never trained on", (self.words.unseen,), None),
        ]

    def _with_town(self, example: Example, splits: bool) -> Example:
        town = self.words.towns[self._rng.integers(2)]
        label = f"{example.label} {town}" if splits else example.label
        return Example(_put(example.text, town, self._rng, plural=False), label)

    def _with_rare(self, example: Example) -> Example:
        text, label, words = example.text, example.label, self.words
        draw = int(self._rng.random() / _RARE_SHARE)
        if draw == 0:
            return Example(_put(text, words.anywhere, self._rng), self._first)
        if draw in (1, 2):
            return Example(_put(text, words.idle[draw - 1], self._rng), label)
        if label == self._first and self._rng.random() < _RARE_SHARE * self._label_count:
            return Example(_put(text, words.narrow, self._rng), self._second)
        return example


def _put(text: str, word: str, rng: np.random.Generator, plural: bool = True) -> str:
    """Puts a word at the start of a clause, or in English before any word; often as a plural."""
    at = rng.choice([0, *(found.end() for found in re.finditer("[，。、； ]", text))])
    if word.isascii():
        word += "s " if plural and rng.random() < 0.5 else " "
    return text[:at] + word + text[at:]
