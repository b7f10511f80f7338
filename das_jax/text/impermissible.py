"""Which tokens a model is not meant to be seen using (Pruthi et al. 2020)."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from das_jax.data.examples import Example, Examples
from das_jax.support.errors import UserError
from das_jax.text import phrases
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

    def passages(
        self, examples: Sequence[Example], tokens: Tokens, tokenizer: Tokenizer
    ) -> phrases.Passages:
        """Finds the impermissible passages of examples whose uncut `tokens` are given."""
        self.check(examples)
        own = phrases.Passages.of([example.mask or () for example in examples])
        return own.join(phrases.find(tokens, tokenizer(self.words))[0]) if self.words else own

    def visible(self, examples: Sequence[Example], tokenizer: Tokenizer) -> Sequence[Example]:
        """Overwrites what is removed with spaces, so that offsets stay as they are."""
        if not self.removed:
            return examples
        texts = [example.text for example in examples]
        blanked = list(map(list, texts))
        for text, start, end in np.transpose(self.passages(examples, tokenizer(texts), tokenizer)):
            blanked[text][start:end] = " " * (end - start)
        return [
            e._replace(text="".join(x), mask=()) for e, x in zip(examples, blanked, strict=True)
        ]
