"""The split as a table, so that a user can see which side each row is on."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from das_jax.data import writers
from das_jax.data.corpus import Corpus
from das_jax.data.label_cells import joined, joiner, members

_COLUMNS = ("source_row", "split", "fold", "added_by_review", "label", "text_start")
_START_CHARACTERS = 80


def write(path: Path, corpus: Corpus, mode: int) -> None:
    """Writes one row for each example, to a file with these permissions."""
    separator = joiner(corpus.labels, corpus.columns.style.separator if corpus.columns else "")
    folds = [] if corpus.folds is None else corpus.folds.tolist()

    def records() -> Iterator[dict[str, Any]]:
        for name, examples in corpus.splits.items():
            own = itertools.chain(folds if name == "train" else (), itertools.repeat(-1))
            for example, fold, picked in zip(examples, own, examples.picked, strict=False):
                label = joined(members(example.label), separator)
                number, start = fold + 1 or None, example.text[:_START_CHARACTERS]
                cells = example.place, name, number, "yes" * bool(picked), label, start
                yield dict(zip(_COLUMNS, cells, strict=True))

    writers.write_records(path, lambda: dict.fromkeys(_COLUMNS), records(), mode=mode)
