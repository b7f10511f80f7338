"""A config's data as train, valid and test examples."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from das_jax.config.fields import SEQUENCE_SOURCES
from das_jax.data import demo, layout, masks, published, splits, spool, tables
from das_jax.data.columns import Columns, find_columns
from das_jax.data.examples import (
    Dropped,
    Example,
    Examples,
    Label,
    read_examples,
    respelled,
    sorted_labels,
)
from das_jax.data.rows import Hints, Row
from das_jax.support import files, limits, parallel
from das_jax.support.errors import UserError, listing
from das_jax.support.store import TEMPORARY, Entry, Store

_HELD_OUT_SHARE = 0.1

Splits = dict[str, Examples]


@dataclasses.dataclass(frozen=True)
class Corpus:
    """The three splits of a data set, and how they were read."""

    name: str
    train: Examples
    valid: Examples
    test: Examples
    dropped: Dropped = dataclasses.field(default_factory=dict)
    columns: Columns | None = None
    generated: bool = False
    valid_is_from_train: bool = False

    @property
    def splits(self) -> Splits:
        """The splits by name."""
        return {"train": self.train, "valid": self.valid, "test": self.test}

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
        return digest.hexdigest()


def hints_of(config: ConfigDict) -> Hints:
    """Collects what the user said about how to read the files."""
    return Hints(tuple(config.data.text_columns), config.data.label_column, config.data.encoding)


def load_corpus(config: ConfigDict, store: Store = TEMPORARY) -> Corpus:
    """Reads and splits the data that the config names."""
    data = config.data
    min_count = data.min_label_count or 1
    if data.source in SEQUENCE_SOURCES:
        raise UserError(f"{data.source} is a sequence task, which only `das-jax train` takes.")
    if data.path:
        name = data.path
        paths = layout.split_paths(files.existing(name), data.source)
    elif data.source == "demo":
        corpus = make_corpus("generated demo corpus", {"all": demo.generate()}, config.seed)
        return dataclasses.replace(corpus, generated=True)
    elif data.source in published.SOURCES:
        name = published.SOURCES[data.source].title
        found = [path for path in published.download(data.source) if path.suffix != ".block"]
        paths = layout.named_splits(found) or {"all": found}
        min_count = data.min_label_count or published.SOURCES[data.source].min_label_count
    else:
        raise UserError("There is no data to train on. Add --data=FILE_OR_FOLDER.")
    if data.source == "occupation" and len(paths.get("all", ())) > 1:
        name += " (its dev and test rows, split anew)"

    entry = _read(name, paths, config, store)
    everything, dropped = respelled(spool.opened(entry)), entry["dropped"]
    edges = itertools.pairwise(np.cumsum([0, *entry["sizes"]]))
    parts = {part: everything[slice(*edge)] for part, edge in zip(paths, edges, strict=True)}
    parts = _without_small_labels(parts, min_count, dropped)
    columns = Columns(tuple(entry["text_columns"]), entry["label_column"])
    return dataclasses.replace(make_corpus(name, parts, config.seed, dropped), columns=columns)


def make_corpus(
    name: str, given: Mapping[str, Sequence[Example]], seed: int, dropped: Dropped | None = None
) -> Corpus:
    """Splits `all` 80/10/10, or holds a `valid` split out of a `train` that came without one."""
    dropped = {} if dropped is None else dropped
    train = Examples.of(given["all" if "all" in given else "train"])
    _check_labels(name, train, dropped)
    if "all" in given:
        shares = dict.fromkeys(("valid", "test"), _HELD_OUT_SHARE)
        train, valid, test = splits.split(train, shares, seed).values()
        return Corpus(name, train, valid, test, dropped, valid_is_from_train=True)
    valid, test = (Examples.of(given.get(part, [])) for part in ("valid", "test"))
    # Such rows would make early stopping and calibration trust what was only memorised.
    if (trained := np.isin(valid.keys, train.keys)).any():
        dropped["valid text that is also in train"], valid = valid[trained].places, valid[~trained]
    if carved := not valid:
        train, valid = splits.split(train, {"valid": _HELD_OUT_SHARE}, seed).values()
    return Corpus(name, train, valid, test, dropped, valid_is_from_train=carved)


def _read(name: str, paths: layout.Layout, config: ConfigDict, store: Store) -> Entry:
    """The examples of all parts end to end, each part's size, the columns and the dropped rows."""
    every = [path for group in paths.values() for path in group]
    layout.check_size(name, every, limits.TRAINING_BYTES)
    hints, column, blocks = hints_of(config), config.deception.column, not config.deception.words
    lenient, rationales = config.data.source in published.SOURCES, config.keywords.use_rationales
    sizes, dropped, columns = dict.fromkeys(paths, 0), Dropped(), list[Columns]()

    def examples() -> Iterator[Example]:
        for part, group in paths.items():
            for path in group:
                table = tables.open_table(path, hints)
                columns.append(find_columns(table, True, trained=next(iter(columns), None)))
                rows = masks.masked_rows(table, columns[-1], column, blocks)
                # Nobody can be asked to mend a published file, so its broken rows are only counted.
                rows = _sound(rows, dropped) if lenient else rows
                for example in read_examples(rows, columns[-1], dropped, rationales):
                    sizes[part] += 1
                    yield example

    def make() -> Iterator[Entry]:
        yield from spool.written(parallel.shown(examples(), "Reading", "rows"))
        yield {"text_columns": columns[0].texts, "label_column": columns[0].label}
        yield {"sizes": list(sizes.values()), "dropped": dropped}

    sources = layout.files_in([*every, *filter(Path.is_file, map(masks.block_file, every))])
    contents = {str(path): files.digest(path) for path in sources}
    settings = paths, hints, column, blocks, lenient, rationales
    return store.under(contents, settings).entry("examples", make)


def _sound(rows: Iterable[Row], dropped: Dropped) -> Iterable[Row]:
    for row in rows:
        if row.fault:
            dropped.setdefault(row.fault, []).append(row.place)
        else:
            yield row


def _without_small_labels(parts: Splits, min_count: int, dropped: Dropped) -> Splits:
    if min_count == 1:
        return parts
    counts = parts["all" if "all" in parts else "train"].counts()
    small = {name: part.by_label(counts.__getitem__) < min_count for name, part in parts.items()}
    if places := [place for name, part in parts.items() for place in part[small[name]].places]:
        dropped[f"label with fewer than {min_count} rows"] = places
    return {name: part[~small[name]] for name, part in parts.items()}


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
