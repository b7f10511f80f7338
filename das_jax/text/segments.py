"""The tokens of a whole corpus: found on all cores, and kept in the store."""

import collections
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from das_jax.data import spool
from das_jax.data.examples import Example, Examples
from das_jax.support import parallel
from das_jax.support.store import Entry, Store
from das_jax.text import phrases
from das_jax.text.impermissible import Impermissible
from das_jax.text.tokens import Tokenizer, Tokens


class Segments(NamedTuple):
    tokens: Tokens  # Cut to `max_tokens`.
    lengths: np.ndarray  # [texts], in tokens and before the cut.
    marked: np.ndarray | None  # [tokens]: whether it is impermissible.
    first_uses: np.ndarray  # [listed words]: the first text that holds each, or one past the last.


def segment(
    examples: Examples,
    tokenizer: Tokenizer,
    max_tokens: int,
    impermissible: Impermissible,
    store: Store,
) -> Segments:
    """`store` is under a key for the examples and these settings."""
    marking = impermissible if impermissible.covers(examples) else None
    work = functools.partial(_segment, tokenizer, max_tokens, marking)

    def make() -> Iterator[Entry]:
        words: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        first_uses, done, end = np.full(len(impermissible.words), len(examples)), 0, 0
        yield {"bounds": np.zeros(1, np.int64)}
        texts = parallel.shown(examples.texts, "Segmenting", "texts")
        runs = parallel.runs(texts) if examples else [[]]
        for tokens, rest, (holders, listed) in parallel.in_processes(work, runs):
            ids = np.fromiter(map(words.__getitem__, tokens.words), np.int32)[tokens.ids]
            np.minimum.at(first_uses, listed, done + holders)
            yield {"ids": ids, "starts": tokens.starts, "ends": tokens.ends, **rest}
            yield {"bounds": end + tokens.bounds[1:]}
            done, end = done + len(tokens), end + len(ids)
        yield {"words": list(words), "first_uses": first_uses}

    entry = store.entry("tokens", make)
    tokens = Tokens(*(entry[name] for name in ("words", "ids", "starts", "ends", "bounds")))
    return Segments(tokens, entry["lengths"], entry.get("marked"), entry["first_uses"])


def _segment(
    tokenizer: Tokenizer, max_tokens: int, marking: Impermissible | None, texts: list[str]
) -> tuple[Tokens, Entry, np.ndarray]:
    whole = tokenizer(texts)
    tokens, rest, uses = whole.cut(max_tokens), {"lengths": whole.lengths}, np.zeros((2, 0), int)
    if marking:
        rest["marked"] = marking.passages(texts, whole, tokenizer).marks(tokens)
    if marking and marking.words:
        passages, listed = phrases.find(whole, tokenizer(marking.words))
        uses = np.stack([passages.texts, listed])
    return tokens, rest, uses


def blanked(
    examples: Examples, tokenizer: Tokenizer, impermissible: Impermissible, store: Store
) -> Examples:
    """The examples with spaces over what is removed."""

    def visible() -> Iterator[Example]:
        work = functools.partial(impermissible.visible, tokenizer=tokenizer)
        parts = parallel.in_processes(work, parallel.runs(examples.texts))
        for example, text in zip(examples, itertools.chain.from_iterable(parts), strict=True):
            yield example._replace(text=text)

    return spool.opened(store.entry("blanked", lambda: spool.written(visible())))
