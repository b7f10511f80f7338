"""Texts to the tokens that every term reads, for one batch or for a whole corpus."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from das_jax.data import identifiers, spool
from das_jax.data.examples import Example, Examples, Text, characters
from das_jax.support import parallel
from das_jax.support.store import TEMPORARY, Entry, Store
from das_jax.text.impermissible import Impermissible
from das_jax.text.tokens import Tokenizer, Tokens, ragged_runs

Result = TypeVar("Result")

_PART_TOKENS = 1 << 18
_TOKENS_A_TEXT = 16  # What a text counts as besides its tokens, when a part's size is measured.


@dataclasses.dataclass(frozen=True, eq=False)
class Tokenized:
    """Texts as a model reads them: without removed words, and cut to its length."""

    texts: Sequence[str]  # What the tokens' offsets point into.
    tokens: Tokens
    cut: np.ndarray  # [texts]: how many tokens were cut from the end.
    marked: np.ndarray | None = None  # [tokens]: whether it is impermissible.
    origin: "tuple[Tokenized, np.ndarray] | None" = None  # After `keep`: from which tokens.
    _derived: dict[Any, Any] = dataclasses.field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.tokens)

    def cached(self, function: Callable[["Tokenized"], Result]) -> Result:
        """Computes `function(self)` once, such as features that logits and evidence both need."""
        if function not in self._derived:
            self._derived[function] = function(self)
        return self._derived[function]

    def keep(self, texts: np.ndarray, kept: np.ndarray, lengths: np.ndarray) -> "Tokenized":
        """Makes variants of the chosen `texts` that have only the tokens at the indices `kept`."""
        strings, tokens = [self.texts[n] for n in texts.tolist()], self.tokens.keep(kept, lengths)
        marked = None if self.marked is None else self.marked[kept]
        return Tokenized(strings, tokens, self.cut[texts], marked, (self, kept))

    def take(self, texts: np.ndarray) -> "Tokenized":
        """Selects whole texts by their indices."""
        kept = self.keep(texts, self.tokens.indices(texts), self.tokens.lengths[texts])
        return dataclasses.replace(kept, origin=None)

    def in_parts(
        self, work: Callable[[slice, "Tokenized"], Result], labels: int = 0
    ) -> Iterator[Result]:
        """Applies `work` to slices of the texts, in order and in bounded memory for `labels`."""

        def part(rows: slice) -> Result:
            marked = None if self.marked is None else self.marked[self.tokens.of(rows)]
            return work(
                rows, Tokenized(self.texts[rows], self.tokens.part(rows), self.cut[rows], marked)
            )

        sizes = self.tokens.bounds + (_TOKENS_A_TEXT + labels // 8) * np.arange(len(self) + 1)
        return parallel.in_threads(part, ragged_runs(sizes, _PART_TOKENS), threads=2)


@dataclasses.dataclass(frozen=True)
class Preprocessor:
    """The settings that decide a text's tokens, the same in training and in use."""

    tokenizer: Tokenizer = dataclasses.field(default_factory=Tokenizer)
    max_tokens: int = 0  # No cut.
    impermissible: Impermissible = dataclasses.field(default_factory=Impermissible)

    def __call__(self, texts: Sequence[Text] | Tokenized) -> Tokenized:
        """Tokenises a batch in memory, unless that has been done."""
        if isinstance(texts, Tokenized):
            return texts
        examples = self._visible(list(map(Example.of, texts)))
        return self._tokenize(any(example.mask is not None for example in examples), examples)

    def corpus(self, examples: Examples, store: Store = TEMPORARY) -> tuple[Examples, Tokenized]:
        """Tokenises any number of texts on all cores, into a `store` that is keyed for them.

        Also gives the examples as the model sees them.
        """
        if self.impermissible.removed:
            parts = parallel.in_processes(self._visible, parallel.runs(examples, characters))
            visible = itertools.chain.from_iterable(parts)
            blanked = spool.opened(store.entry("blanked", lambda: spool.written(visible)))
            examples = blanked.having(**examples.known)
        elif self.tokenizer.rules > 1:
            read = examples.read
            examples = dataclasses.replace(examples, read=lambda row: _shaped(*read(row)))
        work = functools.partial(self._tokenize, bool(examples.masked.any()))

        def make() -> Iterator[Entry]:
            words: dict[str, int] = collections.defaultdict(itertools.count().__next__)
            runs = parallel.runs(parallel.shown(examples, "Segmenting", "texts"), characters)
            end = 0
            yield {"bounds": np.zeros(1, np.int64)}
            for part in parallel.in_processes(work, runs):
                tokens = part.tokens
                ids = np.fromiter(map(words.__getitem__, tokens.words), np.int32)[tokens.ids]
                yield {"ids": ids, "starts": tokens.starts, "ends": tokens.ends, "cut": part.cut}
                yield {"bounds": end + tokens.bounds[1:], "marked": part.marked}
                end += len(ids)
            yield {"words": list(words)}

        entry = store.entry("tokenized", make)
        tokens = Tokens(*(entry[name] for name in ("words", "ids", "starts", "ends", "bounds")))
        return examples, Tokenized(examples.texts, tokens, entry["cut"], entry["marked"])

    def _visible(self, examples: Sequence[Example]) -> Sequence[Example]:
        examples = self.impermissible.visible(examples, self.tokenizer)
        if self.tokenizer.rules == 1:
            return examples
        pairs = ((x, identifiers.shaped(x.text)) for x in examples)
        return [x if text == x.text else x._replace(text=text) for x, text in pairs]

    def _tokenize(self, masked: bool, examples: Sequence[Example]) -> Tokenized:
        texts, impermissible = [example.text for example in examples], self.impermissible
        whole = self.tokenizer(texts)
        tokens, marked = whole.cut(self.max_tokens), None
        if masked or impermissible.words or impermissible.needs_masks:
            marked = impermissible.passages(examples, whole, self.tokenizer).marks(tokens)
        return Tokenized(texts, tokens, whole.lengths - tokens.lengths, marked)


def _shaped(text: str, *rest: Any) -> tuple[Any, ...]:
    return identifiers.shaped(text), *rest
