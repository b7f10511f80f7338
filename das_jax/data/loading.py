"""Reads the files that a config names into examples. `corpus.py` splits them."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax.config.data_fields import SEQUENCE_SOURCES
from das_jax.data import demo, layout, masks, published, side_columns, spool, tables
from das_jax.data.columns import Columns, find_columns
from das_jax.data.examples import Dropped, Example, Examples, read_examples, respelled
from das_jax.data.rows import Hints, Row
from das_jax.support import files, limits, parallel
from das_jax.support.errors import UserError
from das_jax.support.store import Entry, Store

Splits = dict[str, Examples]


class Loaded(NamedTuple):
    """A data set as it was read."""

    name: str
    parts: Splits  # `all`, or `train` and perhaps `valid` and `test`.
    dropped: Dropped
    side: side_columns.Side  # Its arrays are indexed by `Examples.rows`.
    columns: Columns | None = None
    generated: bool = False
    notes: tuple[str, ...] = ()  # How the files were read, as lines for the user.


def hints_of(config: ConfigDict) -> Hints:
    """Collects what the user said about how to read the files."""
    return Hints(tuple(config.data.text_columns), config.data.label_column, config.data.encoding)


def load(config: ConfigDict, store: Store) -> Loaded:
    """Reads the data that the config names."""
    data = config.data
    min_count = data.min_label_count or 1
    if data.source in SEQUENCE_SOURCES:
        raise UserError(f"{data.source} is a sequence task, which only `das-jax train` takes.")
    if data.path:
        name = data.path
        paths = layout.split_paths(files.existing(name), data.source)
    elif data.source == "demo":
        parts = {"all": Examples.of(demo.generate())}
        return Loaded("generated demo corpus", parts, {}, {}, generated=True)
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
    side = {key.removeprefix("side_"): x for key, x in entry.items() if key.startswith("side_")}
    return Loaded(name, parts, dropped, side, columns)


def _read(name: str, paths: layout.Layout, config: ConfigDict, store: Store) -> Entry:
    """The examples of all parts end to end, each part's size, the columns and the dropped rows."""
    every = [path for group in paths.values() for path in group]
    layout.check_size(name, every, limits.TRAINING_BYTES)
    hints, column, blocks = hints_of(config), config.deception.column, not config.deception.words
    lenient, rationales = config.data.source in published.SOURCES, config.keywords.use_rationales
    sizes, dropped, columns = dict.fromkeys(paths, 0), Dropped(), list[Columns]()
    data = config.data
    split_column = data.split_column or ("" if "all" in paths else "none")
    named = side_columns.Named(data.group_column, split_column, data.time_column)
    side, labels = side_columns.Collector(named), list[np.ndarray]()

    def examples() -> Iterator[Example]:
        for part, group in paths.items():
            for path in group:
                table = tables.open_table(path, hints)
                columns.append(find_columns(table, True, trained=next(iter(columns), None)))
                side.open(table, columns[-1])
                rows = masks.masked_rows(table, columns[-1], column, blocks)
                # Nobody can be asked to mend a published file, so its broken rows are only counted.
                rows = _sound(rows, dropped) if lenient else rows
                for example in read_examples(rows, columns[-1], dropped, rationales, side.add):
                    sizes[part] += 1
                    yield example

    def make() -> Iterator[Entry]:
        for part in spool.written(parallel.shown(examples(), "Reading", "rows")):
            labels.append(part.get("codes", np.zeros(0, np.int32)))
            yield part
        trained = np.concatenate(labels)[: next(iter(sizes.values()))]
        yield {f"side_{key}": value for key, value in side.chosen(trained).items()}
        yield {"text_columns": columns[0].texts, "label_column": columns[0].label}
        yield {"sizes": list(sizes.values()), "dropped": dropped}

    sources = layout.files_in([*every, *filter(Path.is_file, map(masks.block_file, every))])
    contents = {str(path): files.digest(path) for path in sources}
    settings = paths, hints, column, blocks, lenient, rationales, named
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
