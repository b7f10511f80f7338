"""Reads the files that a config names into examples. `corpus.py` splits them."""

import dataclasses
import functools
import itertools
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax.config.data_fields import SEQUENCE_SOURCES
from das_jax.data import (
    demo,
    label_rows,
    label_styles,
    labels,
    layout,
    masks,
    published,
    reviews,
    side_columns,
    spool,
    tables,
)
from das_jax.data.columns import Columns, find_columns
from das_jax.data.examples import Dropped, Example, Examples, read_examples
from das_jax.data.label_cells import LabelSet, LabelStyle, members
from das_jax.data.rows import LABEL_NAMES, Hints, Row, is_blank, plain
from das_jax.support import files, limits, parallel
from das_jax.support.archives import File
from das_jax.support.errors import UserError, listing
from das_jax.support.store import Entry, Store

Splits = dict[str, Examples]

_TRAINING = ("all", "train")
_UNLABELLED_TEXTS = 5000
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}


class Loaded(NamedTuple):
    """A data set as it was read."""

    name: str
    parts: Splits  # `all`, or `train` and perhaps `valid` and `test`.
    dropped: Dropped
    side: side_columns.Side  # Its arrays are indexed by `Examples.rows`.
    columns: Columns | None = None
    generated: bool = False
    notes: tuple[str, ...] = ()  # How the files were read, as lines for the user.
    review: reviews.Review | None = None  # It applies after the split, and so moves no row.
    unlabelled: Sequence[str] = ()  # The first texts of the training files that have no label.


def hints_of(config: ConfigDict) -> Hints:
    """Collects what the user said about how to read the files."""
    data = config.data
    separator = _SPELLED.get(data.separator.lower(), data.separator)
    if len(separator) > 1 or separator in ("\n", "\r", data.quote or '"'):
        raise UserError(f"--separator is {separator!r}. Give one character, or tab or space.")
    if data.quote != "none" and (len(data.quote) > 1 or data.quote in ("\n", "\r", *",;|\t \\")):
        raise UserError(f"--quote is {data.quote!r}. Give one quotation mark, or none.")
    if not re.fullmatch(r"(none|[1-9][0-9]*)?", data.header):
        raise UserError(f"--header is {data.header!r}. Give the number of its row, or none.")
    names = tuple(data.text_columns), data.label_column
    return Hints(*names, data.encoding, separator, data.quote, data.header, data.sheet)


def asked_of(config: ConfigDict) -> label_styles.Asked:
    """Collects what the user said about the labels. The papers' data sets have one a text."""
    data = config.data
    separator = (_SPELLED | {"newline": "\n"}).get(data.label_separator, data.label_separator)
    by_paper = data.several_labels == "auto" and data.source in published.SOURCES
    several = "drop" if by_paper else data.several_labels
    return label_styles.Asked(separator, several, data.empty_labels)


def paths_of(config: ConfigDict) -> list[str]:
    """Lists the paths of all --data flags."""
    return [name for name in (config.data.path, *config.data.more_paths) if name]


def find_files(config: ConfigDict, labelled: bool = True) -> tuple[layout.Layout, list[str]]:
    """Finds the files under the config's paths, and says which others are there but not read."""
    paths = list(map(files.existing, paths_of(config)))
    layouts = [layout.split_paths(path, config.data.source, labelled) for path in paths]
    unread = zip(paths, map(layout.unread, paths, layouts), strict=True)
    notes = [f"Not read, in {path}: {listing(names)}." for path, names in unread if names]
    return layout.merged(layouts), notes


def load(config: ConfigDict, store: Store) -> Loaded:
    """Reads the data that the config names."""
    data, notes = config.data, list[str]()
    min_count = data.min_label_count or 1
    if data.source in SEQUENCE_SOURCES:
        raise UserError(f"{data.source} is a sequence task, which only `das-jax train` takes.")
    if name := " + ".join(paths_of(config)):
        paths, notes = find_files(config)
    elif data.source == "demo":
        parts = {"all": Examples.of(demo.generate())}
        return Loaded("generated demo corpus", parts, {}, {}, generated=True)
    elif data.source in published.SOURCES:
        name = published.SOURCES[data.source].title
        found = [File(x) for x in published.download(data.source) if x.suffix != ".block"]
        paths = layout.named_splits(found) or {"all": [*found]}
        min_count = data.min_label_count or published.SOURCES[data.source].min_label_count
    else:
        raise UserError("There is no data to train on. Add --data=FILE_OR_FOLDER.")
    if data.source == "occupation" and len(paths.get("all", ())) > 1:
        name += " (its dev and test rows, split anew)"

    # How the labels are written shows only in the whole column, so such files are read twice.
    entry = _read(name, paths, config, store, LabelStyle())
    columns, decisions = Columns.restored(entry["columns"]), entry["decisions"]
    if columns.style != LabelStyle():
        entry = _read(name, paths, config, store, columns.style)
    everything, spelled = labels.respelled(spool.opened(entry), data.merge_labels)
    notes, dropped = [*entry["notes"], *notes, *decisions, *spelled], entry["dropped"]
    edges = itertools.pairwise(np.cumsum([0, *entry["sizes"]]))
    parts = {part: everything[slice(*edge)] for part, edge in zip(paths, edges, strict=True)}
    parts = _without_hidden_labels(parts, entry["guessed"], dropped, notes)
    for part, examples in parts.items():
        parts[part], gathered = label_rows.gathered(examples)
        notes += gathered
    notes += labels.check_column(name, columns.label, next(iter(parts.values())))
    parts = _without_small_labels(parts, min_count, dropped)
    side = {key.removeprefix("side_"): x for key, x in entry.items() if key.startswith("side_")}
    review = None
    if reviewed := [reviews.Reviewed(*row) for row in entry["reviewed"]]:
        earlier = functools.reduce(operator.add, parts.values())
        if not earlier:
            raise UserError(
                f"{name} has only rows that review picked, and those cannot score a model. Give "
                "the earlier data too, as in --data=old.csv --data=reviewed.xlsx."
            )
        group_column = side.get("group_column", "")
        review, more, lost = reviews.resolved(reviewed, earlier, columns.style, group_column)
        notes, dropped = notes + more, dropped | lost
    loaded = Loaded(name, parts, dropped, side, columns, notes=tuple(notes), review=review)
    # Those of a held-out group, time or split must not be learned from.
    return loaded if side else loaded._replace(unlabelled=entry["unlabelled"])


def _read(
    name: str, paths: layout.Layout, config: ConfigDict, store: Store, style: LabelStyle
) -> Entry:
    """The examples of all parts end to end, each part's size, the columns and the dropped rows.

    Labels are read in `style`. With the default one, the columns get the style that they show.
    """
    every = [x for group in paths.values() for source in group for x in tables.files_of(source)]
    layout.check_size(name, sum(file.size for file in every), limits.TRAINING_BYTES)
    hints, column, blocks = hints_of(config), config.deception.column, not config.deception.words
    lenient, rationales = config.data.source in published.SOURCES, config.keywords.use_rationales
    sizes, dropped, columns = dict.fromkeys(paths, 0), Dropped(), list[Columns]()
    data, notes, guessed = config.data, list[str](), list[str]()
    split_column = data.split_column or ("" if "all" in paths else "none")
    named = side_columns.Named(data.group_column, split_column, data.time_column)
    side, codes, keys = side_columns.Collector(named), list[np.ndarray](), list[np.ndarray]()
    survey, asked = label_styles.Survey(), asked_of(config)
    reviewed: list[reviews.Reviewed] = []
    unlabelled: list[str] = []

    def keep(part: str, text: str) -> None:
        if part in _TRAINING and len(unlabelled) < _UNLABELLED_TEXTS:
            unlabelled.append(text)

    def surveyed(rows: Iterable[Row], own: Columns, part: str) -> Iterator[Row]:
        for row in rows:
            value = own.label_cell(row)
            # A held-out split may have no labels at all, which says nothing about empty sets.
            if part in _TRAINING or not (is_blank(value) or value == []):
                survey.add(value, own.text_of(row))
            yield row

    def opened(source: tables.Source) -> tables.Table:
        return tables.open_table(
            source, hints._replace(trained=columns[0].names if columns else ())
        )

    def tables_of(part: str) -> Iterator[tables.Table]:
        """Reviews come last, since the other files say which columns to look for."""
        last = []
        for source in paths[part]:
            if (table := opened(source)).is_review:
                last.append(source)
            else:
                yield table
        yield from map(opened, last)

    def examples_of(part: str, table: tables.Table) -> Iterator[Example]:
        first = next(iter(columns), None)
        columns.append(own := _columns(table, first, may_lack_labels=part in ("valid", "test")))
        if first and plain(own.label) not in (plain(first.label), *LABEL_NAMES):
            guessed.append(part)
        side.open(table, own)
        rows, left_out = masks.masked_rows(table, own, column, blocks), Dropped()
        # Nobody can be asked to mend a published file, so its broken rows are only counted.
        rows = _sound(rows, left_out) if lenient else rows
        rows = reviews.set_aside(rows, own, side.group_columns, reviewed, left_out)
        rows = surveyed(rows, own, part) if style == LabelStyle() else rows
        styled = dataclasses.replace(own, style=style)
        kept = functools.partial(keep, part)
        for example in read_examples(rows, styled, left_out, rationales, side.add, kept):
            sizes[part] += 1
            yield example
        notes.extend(table.finished[0].lines(left_out))
        notes.extend([f"  {own}"] * (own != columns[0]))
        for why, places in left_out.items():
            dropped.setdefault(why, []).extend(places)

    def make() -> Iterator[Entry]:
        read = (x for part in paths for table in tables_of(part) for x in examples_of(part, table))
        for part in spool.written(parallel.shown(read, "Reading", "rows")):
            codes.append(part.get("codes", np.zeros(0, np.int32)))
            keys.append(part.get("keys", np.zeros(0, np.uint64)))
            yield part
        trained = np.concatenate(codes)[: next(iter(sizes.values()))]
        yield {f"side_{key}": value for key, value in side.chosen(trained).items()}
        survey.exhaustive = bool(columns[0].indicators) or plain(columns[0].label) == "cats"
        survey.repeated = label_rows.texts_with_several(
            np.concatenate(keys)[: len(trained)], trained
        )
        shown, decisions = label_styles.decided(survey, asked)
        yield {"columns": dataclasses.asdict(dataclasses.replace(columns[0], style=shown))}
        yield {"decisions": decisions, "reviewed": reviewed, "unlabelled": unlabelled}
        yield {"sizes": [*sizes.values()], "dropped": dropped, "notes": notes, "guessed": guessed}

    masked = filter(Path.is_file, (masks.block_file(file.path) for file in every))
    on_disk = sorted({*(file.on_disk for file in every), *masked})
    contents = {str(path): files.digest(path) for path in on_disk}
    names = {part: list(map(str, group)) for part, group in paths.items()}
    settings = names, hints, column, blocks, lenient, rationales, named, asked, style
    return store.under(contents, settings).entry("examples", make)


def _columns(table: tables.Table, first: Columns | None, may_lack_labels: bool) -> Columns:
    try:
        return find_columns(table, True, first)
    except UserError:
        if not may_lack_labels:
            raise
        return find_columns(table, False, first)


def _without_hidden_labels(
    parts: Splits, guessed: list[str], dropped: Dropped, notes: list[str]
) -> Splits:
    """Leaves out a split whose labels were withheld, as those of a contest's test split are."""
    kept = dict(parts)
    for name in (name for name in ("valid", "test") if name in parts):
        if labels.are_hidden(parts[name], list(parts["train"].counts()), name in guessed):
            notes.append(f"The {name} split has no labels, so it is not scored.")
            if places := kept.pop(name).places:
                dropped["a hidden label"] = [*dropped.get("a hidden label", ()), *places]
    return kept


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

    def common(labels: Any) -> LabelSet:
        return tuple(label for label in members(labels) if counts[label] >= min_count)

    def is_small(labels: Any) -> bool:
        return labels != () and not common(labels)

    small = {name: part.by_label(is_small) > 0 for name, part in parts.items()}
    if places := [place for name, part in parts.items() for place in part[small[name]].places]:
        dropped[f"label with fewer than {min_count} rows"] = places
    kept = {name: part[~small[name]] for name, part in parts.items()}
    return {name: part.recoded(common) if part.several else part for name, part in kept.items()}
