"""A model's labels, and the numbers that stand for them in arrays."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from das_jax.classifier import label_sets
from das_jax.data.examples import Example, Examples, Label, label_key
from das_jax.support.errors import UserError, did_you_mean, listing


@dataclasses.dataclass(frozen=True)
class Labels:
    """The labels in the order of the logits, each with its number of training rows."""

    names: list[Label]
    counts: list[int]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: int | tuple[int, ...]) -> Any:
        """A number gives its label, and a set of numbers their labels."""
        if isinstance(number, tuple):
            return tuple(map(self.names.__getitem__, number))
        return self.names[number]

    @property
    def counts_by_name(self) -> dict[Label, int]:
        """Each label's number of training rows."""
        return dict(zip(self.names, self.counts, strict=True))

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        loose = {label_key(label): number for number, label in enumerate(self.names)}
        return loose | {str(label): number for number, label in enumerate(self.names)}

    def number(self, label: object) -> int:
        """Finds a label's number, however it is spelled; -1 if the model never saw it."""
        exact = self._numbers.get(str(label))
        return self._numbers.get(label_key(label), -1) if exact is None else exact

    def spelled(self, label: Label) -> Label:
        """Gives a label as the model spells it, and one that it never saw as it is."""
        return label if (number := self.number(label)) < 0 else self.names[number]

    def numbers_of(self, examples: Sequence[Example]) -> np.ndarray:
        """Gives the `number` of each example's label, or `label_sets` if examples have several."""
        examples = Examples.of(examples)
        if not examples.several:
            return examples.by_label(self.number)
        return label_sets.of(map(self.number, names) for names in examples.names)[examples.codes]

    def chosen(self, label: object) -> int:
        """Finds the number of a label that a user asks about, which must exist. None gives -1."""
        if label is not None and self.number(label) < 0:
            raise UserError(
                f"The model has no label {str(label)!r}"
                f"{did_you_mean(str(label), map(str, self.names))}. "
                f"Choose from {listing(self.names)}."
            )
        return -1 if label is None else self.number(label)
