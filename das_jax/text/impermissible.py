"""Which tokens a model is not meant to be seen using (Pruthi et al. 2020)."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from das_jax.data import identifiers
from das_jax.data.examples import Example, Examples
from das_jax.support.errors import UserError
from das_jax.text import listed, phrases
from das_jax.text.tokens import Tokenizer, Tokens


@dataclasses.dataclass(frozen=True)
class Impermissible:
    """The listed `words`, and the passages in each example's mask."""

    words: tuple[str, ...] = ()
    column: str = ""  # Where a file has its masks; without one, they are in a .block file.
    needs_masks: bool = False  # The model's answers depend on them.
    removed: bool = False  # The model never sees the impermissible tokens.

    def covers(self, examples: Examples) -> bool:
        """Whether there are words or masks to say which tokens are impermissible."""
        return bool(self.words) or bool(examples.masked.any())

    def check(self, examples: Iterable[Example]) -> None:
        """Refuses examples without masks, if the model needs them."""
        if self.needs_masks and any(example.mask is None for example in examples):
            raise UserError(
                "This model was trained on masks, and needs one for each text. Give `masks`: a "
                "list of [start, end] character offsets a text, which may be empty."
            )

    def find(
        self, texts: Sequence[str], tokenizer: Tokenizer, tokens: Tokens | None = None
    ) -> tuple[phrases.Passages, np.ndarray]:
        """Finds each place where a listed word stands, and which one stands there.

        `tokens` are the texts' uncut tokens, if they are at hand.
        """
        if tokenizer.rules == 1:
            tokens = tokenizer(texts) if tokens is None else tokens
            return phrases.find(tokens, tokenizer(self.words))
        # The model reads a long number as its shape, so that is what it must not see.
        shaped = (list(map(identifiers.shaped, strings)) for strings in (texts, self.words))
        return listed.find(*shaped)[:2]

    def passages(
        self, examples: Sequence[Example], tokens: Tokens | None, tokenizer: Tokenizer
    ) -> phrases.Passages:
        """Finds the impermissible passages of examples. `tokens` is as for `find`."""
        self.check(examples)
        own = phrases.Passages.of([example.mask or () for example in examples])
        texts = [example.text for example in examples]
        return own.join(self.find(texts, tokenizer, tokens)[0]) if self.words else own

    def visible(self, examples: Sequence[Example], tokenizer: Tokenizer) -> Sequence[Example]:
        """Overwrites what is removed with spaces, so that offsets stay as they are."""
        if not self.removed:
            return examples
        # Shaped first: with a word blanked out of it, an address would no longer be recognised.
        shape = identifiers.shaped if tokenizer.rules > 1 else str
        blanked = [list(shape(example.text)) for example in examples]
        for text, start, end in np.transpose(self.passages(examples, None, tokenizer)):
            blanked[text][start:end] = " " * (end - start)
        return [
            e._replace(text="".join(x), mask=()) for e, x in zip(examples, blanked, strict=True)
        ]
