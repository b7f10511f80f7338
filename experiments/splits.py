"""The splits that every method is given, written once as JSON Lines."""

import dataclasses
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold

from das_jax import config as configs
from das_jax.data import published, tables, writers
from das_jax.data.columns import find_columns
from das_jax.data.corpus import Corpus, load_corpus, make_corpus
from das_jax.data.examples import Example, Examples, read_examples
from das_jax.data.rows import Hints
from das_jax.seq2seq.pairs import Pairs
from das_jax.support.errors import UserError

FOLDS = 5


def load(root: Path, name: str, with_rationales: bool = False) -> Corpus:
    """The folder `name` under `root`; failing that, the published data set of that name."""
    fields: dict[str, object] = {"data.source": name} if name in published.SOURCES else {}
    if (root / name).exists() or not fields:
        fields["data.path"] = root / name
    fields |= {"data.folds": 0, "keywords.use_rationales": with_rationales}
    corpus = load_corpus(configs.load(fields))
    if not corpus.valid or not corpus.test:
        raise UserError(
            f"{corpus.name} has no test or no validation rows. Add a test file or rows."
        )
    return corpus


def read(path: Path, with_rationales: bool = False) -> list[Example]:
    table = tables.open_table(path, Hints())
    return list(read_examples(table, find_columns(table, need_label=True), {}, with_rationales))


def fingerprint(corpus: Corpus | Pairs) -> str:
    return f"{corpus.fingerprint} {isinstance(corpus, Corpus) and corpus.valid_is_from_train}"


def folds(examples: Sequence[Example]) -> Iterator[Corpus]:
    """Each fifth in turn is the test split; a tenth of the rest is for validation."""
    labels = [str(example.label) for example in examples]
    with warnings.catch_warnings(action="ignore"):  # Rare labels cannot be in every fold.
        divisions = list(StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(labels, labels))
    for number, (rest, fold) in enumerate(divisions):
        parts = {"train": [examples[i] for i in rest], "test": [examples[i] for i in fold]}
        corpus = make_corpus(f"fold {number}", parts, seed=0)
        yield dataclasses.replace(corpus, valid_is_from_train=False)


def sample(examples: Sequence[Example], rows: int, seed: int) -> Examples:
    return Examples.of(examples)[np.random.default_rng(seed).permutation(len(examples))[:rows]]


def write(path: Path, examples: Iterable[Example]) -> Path:
    writers.write_records(path, dict, ({"text": e.text, "label": e.label} for e in examples))
    return path
