"""Hashes of the rows that a run trained on, so that a later score can leave them out."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from das_jax.data import near_copies
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Examples
from das_jax.data.near_copies import Sketch
from das_jax.support import files
from das_jax.support.errors import UserError


class TrainedRows(NamedTuple):
    """They show which texts were trained on, so they stay out of the model folder."""

    keys: np.ndarray  # Of the distinct texts.
    sketch: Sketch | None  # Of the same texts, if near copies were searched for.
    group_column: str
    group_values: np.ndarray

    @classmethod
    def of(cls, corpus: Corpus, near: bool) -> "TrainedRows":
        """Hashes the rows that some term of the model was fitted on."""
        rows = corpus.train + corpus.valid if corpus.valid_is_from_train else corpus.train
        rows = rows[rows.distinct()]
        sketch = near_copies.sketch(rows.texts) if near else None
        return cls(rows.keys, sketch, corpus.group_column, corpus.group_values)

    def unseen(self, examples: Examples, groups: np.ndarray | None) -> np.ndarray:
        """Marks the examples that have no copy here, no near copy, and none of their `groups`."""
        seen = np.isin(examples.keys, self.keys)
        if self.sketch and len(new := np.flatnonzero(~seen)):
            _, first, text = np.unique(examples.keys[new], return_index=True, return_inverse=True)
            own = near_copies.sketch(examples[new[first]].texts, sized_for=len(self.keys))
            if (found := near_copies.clusters(Sketch.joined([self.sketch, own]))) is not None:
                seen[new] = np.isin(found[len(self.keys) :], found[: len(self.keys)])[text]
        if groups is not None:
            seen |= np.isin(groups, self.group_values) & (groups > 0)
        return ~seen

    def save(self, path: Path, mode: int) -> None:
        """Writes the hashes to a file with these permissions."""
        arrays = {"keys": self.keys, "group_values": self.group_values}
        arrays |= self.sketch._asdict() if self.sketch else {}
        with files.atomic(path) as draft:
            draft.touch(mode)
            draft.write_bytes(safetensors.numpy.save(arrays, {"group_column": self.group_column}))

    @classmethod
    def load(cls, path: Path) -> "TrainedRows":
        """Reads what `save` wrote."""
        try:
            with safetensors.safe_open(path, "numpy") as file:
                names, read = file.keys(), file.get_tensor
                sketch = Sketch(*map(read, Sketch._fields)) if "hashes" in names else None
                return cls(
                    read("keys"), sketch, file.metadata()["group_column"], read("group_values")
                )
        except safetensors.SafetensorError as error:
            raise UserError(f"{path} is damaged. Copy it again, or remove it.") from error
