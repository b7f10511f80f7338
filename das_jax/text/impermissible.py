"""Which tokens a model is not meant to be seen using (Pruthi et al. 2020)."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from das_jax.data.examples import Examples
from das_jax.data.rows import MaskedText
from das_jax.text import phrases
from das_jax.text.tokens import Tokenizer, Tokens


@dataclasses.dataclass(frozen=True)
class Impermissible:
    """The listed `words`, and the passages that a text brings along."""

    words: tuple[str, ...] = ()
    column: str = ""  # Where a file has those passages.
    blocks: bool = False  # In training, they came from a .block file.
    removed: bool = False  # The model never sees them.

    def applies(self, texts: Sequence[str]) -> bool:
        return bool(self.words) or any(isinstance(text, MaskedText) for text in texts)

    def covers(self, examples: Examples) -> bool:
        """As `applies`, without reading a text."""
        return bool(self.words) or bool(examples.masked.any())

    def passages(
        self, texts: Sequence[str], whole: Tokens, tokenizer: Tokenizer
    ) -> phrases.Passages:
        own = phrases.Passages.of([getattr(text, "spans", ()) for text in texts])
        return own.join(phrases.find(whole, tokenizer(self.words))[0]) if self.words else own

    def visible(self, texts: Sequence[str], tokenizer: Tokenizer) -> Sequence[str]:
        """The texts with spaces over what is removed, so that offsets stay as they are."""
        if not (self.removed and self.applies(texts)):
            return texts
        characters = [list(text) for text in texts]
        for text, start, end in np.transpose(self.passages(texts, tokenizer(texts), tokenizer)):
            characters[text][start:end] = " " * (end - start)
        return [MaskedText("".join(each)) for each in characters]
