"""A config's data as train, valid and test examples, with related rows kept together."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax.data import grouping, loading, splits
from das_jax.data.columns import Columns
from das_jax.data.examples import Dropped, Example, Examples, Label, sorted_labels
from das_jax.data.loading import Loaded, Splits
from das_jax.data.reviews import Review
from das_jax.data.side_columns import SPLITS
from das_jax.support import limits
from das_jax.support.errors import UserError, listing
from das_jax.support.store import TEMPORARY, Store

_HELD_OUT_SHARE = 0.1
_FOLDS = 10
_NONE = np.zeros(0, np.uint64)
_FEW_TEXTS, _FEW_VALID, _FEW_GROUPS = 4000, 300, 50  # Fewer are cross-fitted,
_CROSS_FITTED_CHARACTERS = 2_000_000  # unless that would take too long.

_MEASURED_TEXTS = 2000
_LONG_TEXT_BYTES = 500  # In UTF-8, about 100 tokens of Chinese and of English alike.


@dataclasses.dataclass(frozen=True)
class Corpus:
    """The three splits of a data set, and how they were made."""

    name: str
    train: Examples
    valid: Examples
    test: Examples
    dropped: Dropped = dataclasses.field(default_factory=dict)
    columns: Columns | None = None
    generated: bool = False
    valid_is_from_train: bool = False
    is_one_file: bool = False  # No split was given, so the test split was made here too.
    # Each training row's fold, if they are cross-fitted; -1 for one that every fold trains on.
    folds: np.ndarray | None = dataclasses.field(default=None, compare=False)
    notes: tuple[str, ...] = ()  # How the data was read and split, as lines for the user.
    group_column: str = ""
    # The numbers of that column's values, outside the test split.
    group_values: np.ndarray = dataclasses.field(default_factory=lambda: _NONE, compare=False)
    unlabelled: Sequence[str] = ()  # Some texts of the training files that have no label.
    # The groups that were put in a split so that a rare label stands there, and not by chance.
    moved_groups: np.ndarray = dataclasses.field(default_factory=lambda: _NONE, compare=False)

    @property
    def splits(self) -> Splits:
        """The splits by name."""
        return {"train": self.train, "valid": self.valid, "test": self.test}

    @property
    def several(self) -> bool:
        """Whether each text has a set of labels."""
        return self.train.several

    @property
    def labels(self) -> list[Label]:
        """The training split's labels, sorted."""
        return sorted_labels(self.train.counts())

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the splits. Stored runs record it, so the hashed lines must not change."""
        digest = hashlib.sha256()
        for name, examples in self.splits.items():
            for text, label, _, rationale, mask in examples:
                quoted = repr(text) if mask is None else f"MaskedText({text!r}, {mask})"
                fields = f"text={quoted}, label={label!r}, place='', rationale={rationale}"
                digest.update(f"('{name}', Example({fields}))".encode())
            if "weights" in examples.known:
                digest.update(examples.weights.tobytes())
        return digest.hexdigest()

    def resolved(self, config: ConfigDict) -> ConfigDict:
        """Copies a config, filling its open fields to suit the training split."""
        sample = self.train[:: 1 + len(self.train) // _MEASURED_TEXTS]
        size = sum(len(example.text.encode(errors="replace")) for example in sample)
        are_long = size >= _LONG_TEXT_BYTES * len(sample)
        return configs.resolve(config, len(self.train), self.several, are_long)

    def is_unseen(self, split: str) -> np.ndarray:
        """Marks the rows of `valid` or `test` whose group has no row in an earlier split."""
        earlier = [self.train, self.valid][: SPLITS.index(split)]
        return ~np.isin(self.splits[split].groups, np.concatenate([x.groups for x in earlier]))


def load_corpus(config: ConfigDict, store: Store = TEMPORARY) -> Corpus:
    """Reads and splits the data that the config names."""
    return split_loaded(loading.load(config, store), config, store)


def make_corpus(name: str, given: Mapping[str, Sequence[Example]], seed: int) -> Corpus:
    """Makes a corpus of examples in memory, holding out what is missing of `valid` and `test`."""
    parts = {part: Examples.of(examples) for part, examples in given.items()}
    return split_loaded(Loaded(name, parts, {}, {}), configs.load({"seed": seed, "data.folds": 0}))


def split_loaded(loaded: Loaded, config: ConfigDict, store: Store = TEMPORARY) -> Corpus:
    """Uses the given splits, and makes the others: by time, by label, or as folds to cross-fit."""
    side, dropped, notes = loaded.side, dict(loaded.dropped), [*loaded.notes]
    parts = _by_split_column(loaded, notes)
    if review := loaded.review:
        earlier = side.get("group", _NONE)
        parts = parts | {"added": review.added_from(len(earlier))}
        side = {**side, "group": np.append(earlier, review.groups)} if "group" in side else side
    parts, more = grouping.grouped(parts, side.get("group"), config.data.near_copies, store)
    notes += more
    train = parts["all" if "all" in parts else "train"]
    added = parts.pop("added", train[:0])
    _check_labels(loaded.name, train + added if added else train, dropped)
    valid, test = (parts.get(name, train[:0]) for name in ("valid", "test"))
    # Such rows would make early stopping trust what was only memorised.
    if (trained := np.isin(valid.keys, train.keys)).any():
        dropped["valid text that is also in train"], valid = valid[trained].places, valid[~trained]
    times = side["time"][train.rows] if "time" in side else None
    if times is None and 2 * np.isin(valid.groups, train.groups).sum() > len(valid):
        notes.append("Most valid rows have a copy or their group in train, so they are trained on.")
        train, valid = train + valid, valid[:0]
    if "group_column" in side:
        undo = "" if config.data.group_column else " To mix them, add --group_column=none."
        notes.append(
            f"Rows that share a {side['group_column']!r} are kept apart, so the scores are for new "
            f"values of it.{undo}"
        )

    missing = [name for name, own in (("valid", valid), ("test", "all" not in parts)) if not own]
    made, folds, moved = {"train": train}, None, _NONE
    shares = dict.fromkeys(missing, _HELD_OUT_SHARE)
    if times is not None and missing:
        made = _by_time(train, missing, times, side["time_column"])
        notes.append(f"The latest rows by {side['time_column']!r} are held out.")
    elif times is None and (count := _folds(config, train, valid)):
        folds = splits.folds(train, count, config.seed)
        notes.append(
            f"Each of the {len(train):,} training rows is scored by one of {count} models that "
            "never saw it. The final model trains on all of them."
        )
    elif "all" in parts and _splits_by_hash(config):
        names = side["group"][train.rows] if "group" in side else None
        made, moved = splits.by_hash(train, names, shares, config.seed)
    elif missing:
        # A group may be far larger than a label's share, and must be able to wait for its turn.
        carry = len(train) if "group" in side else 1
        made = splits.split(train, shares, config.seed, carry)
    own = made["train"], made.get("valid", valid), made.get("test", test)
    corpus = Corpus(loaded.name, *own, dropped, loaded.columns, loaded.generated, "valid" in made)
    if "group_column" in side:
        tested = np.append(corpus.test.rows, added.rows[np.isin(added.groups, corpus.test.groups)])
        values = np.unique(np.delete(side["group"], tested))
        corpus = dataclasses.replace(corpus, group_column=side["group_column"], group_values=values)
    corpus = dataclasses.replace(
        corpus,
        is_one_file="all" in parts,
        folds=folds,
        notes=tuple(notes),
        unlabelled=loaded.unlabelled,
        moved_groups=moved,
    )
    return _reviewed(corpus, review, added) if review else corpus


def _splits_by_hash(config: ConfigDict) -> bool:
    """A user's file may grow. A published one will not, and is split exactly by label."""
    return config.data.stable_split and bool(config.data.path) and config.data.source == "none"


def _reviewed(corpus: Corpus, review: Review, added: Examples) -> Corpus:
    """Corrects labels where their rows stand, and adds the new rows to `train`."""
    train, valid, test = map(review.corrected, corpus.splits.values())
    dropped, folds = corpus.dropped, corpus.folds
    if corpus.group_column:  # One such row would make a whole held-out group familiar.
        held_out = np.isin(added.groups, np.setdiff1d((valid + test).groups, train.groups))
        if held_out.any():
            dropped = dropped | {"a reviewed row of a held-out group": added[held_out].places}
            added = added[~held_out]
    if folds is not None:  # An added row stays out of the model that scores its group.
        fold_of = dict(zip(train.groups.tolist(), folds.tolist(), strict=True))
        folds = np.append(folds, np.array([fold_of.get(x, -1) for x in added.groups.tolist()], int))
    train += added.having(picked=np.ones(len(added), bool))
    return dataclasses.replace(
        corpus, train=train, valid=valid, test=test, dropped=dropped, folds=folds
    )


def _by_split_column(loaded: Loaded, notes: list[str]) -> Splits:
    side, parts = loaded.side, loaded.parts
    if "split" not in side:
        return parts
    if "all" not in parts:
        raise UserError(f"{loaded.name} has a file for each split. Leave --split_column out.")
    notes.append(f"The column {side['split_column']!r} gives each row's split.")
    own = side["split"][parts["all"].rows]
    return {name: parts["all"][own == number] for number, name in enumerate(SPLITS)}


def _by_time(examples: Examples, names: list[str], times: np.ndarray, column: str) -> Splits:
    # Folds would train on the future, so few rows give up a larger share instead.
    share = _HELD_OUT_SHARE * (2 if len(examples) < _FEW_TEXTS else 1)
    made = splits.by_time(examples, times, dict.fromkeys(names, share))
    if len(made["train"].counts()) < 2 or not all(made.values()):
        raise UserError(
            f"{column!r} has too few different times to hold out the latest rows and "
            "train on two labels. Give finer times, or leave --time_column out."
        )
    return made


def _folds(config: ConfigDict, train: Examples, valid: Examples) -> int:
    """How many folds to cross-fit; 0 holds rows out instead."""
    groups = len(np.unique(train.groups))
    if config.data.folds is not None:
        return min(config.data.folds, groups) * (min(config.data.folds, groups) > 1)
    # The papers' recipes choose an epoch on validation rows, and BERT is too slow to train 6 times.
    stops_early = config.optim.keep == "low_mass" or configs.hiding(config)
    if stops_early or config.deception.reference or config.reading != "tuned":
        return 0
    if config.model.encoder == "bert" or len(valid) >= _FEW_VALID or len(train) < 2 * _FOLDS:
        return 0
    few = len(np.unique(train.copies)) < _FEW_TEXTS
    few = few and sum(map(len, train.texts)) < _CROSS_FITTED_CHARACTERS
    return min(_FOLDS, groups) if groups > 1 and (few or groups < _FEW_GROUPS) else 0


def _check_labels(name: str, examples: Examples, dropped: Dropped) -> None:
    labels = sorted_labels(examples.counts())
    if len(labels) < 2:
        lost = "".join(f"; {len(places):,} rows had {why}" for why, places in dropped.items())
        found = f"only one label, {listing(labels)}" if labels else "no labelled text"
        raise UserError(f"{name} has {found}{lost}. Give texts of at least two labels.")
    if len(labels) > limits.LABELS:
        raise UserError(
            f"{name} has {len(labels):,} labels and the limit is {limits.LABELS:,}. Check "
            "--label_column, or leave rare labels out with --config.data.min_label_count=N."
        )
