"""Reads the files that a config names into examples. `corpus.py` splits them."""

import functools
import itertools
import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax.config.data_fields import SEQUENCE_SOURCES
from das_jax.data import (
    demo,
    file_pass,
    label_rows,
    label_styles,
    labels,
    layout,
    published,
    reviews,
    side_columns,
    spool,
)
from das_jax.data.columns import Columns
from das_jax.data.examples import Dropped, Examples
from das_jax.data.label_cells import LabelSet, LabelStyle, members
from das_jax.data.rows import Hints
from das_jax.support import files, limits
from das_jax.support.archives import File
from das_jax.support.errors import UserError, listing
from das_jax.support.store import Entry, Store

Splits = dict[str, Examples]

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

    entry = _read(name, paths, config, store)
    columns = Columns.restored(entry["columns"])
    everything, spelled = labels.respelled(spool.opened(entry), data.merge_labels)
    notes, dropped = [*entry["notes"], *notes, *entry["decisions"], *spelled], entry["dropped"]
    edges = itertools.pairwise(np.cumsum([0, *entry["sizes"]]))
    parts = {part: everything[slice(*edge)] for part, edge in zip(paths, edges, strict=True)}
    parts = _without_hidden_labels(parts, entry["guessed"], dropped, notes)
    for part, examples in parts.items():
        parts[part], gathered = label_rows.gathered(examples)
        notes += gathered
    notes += labels.check_column(name, columns.label, next(iter(parts.values())))
    parts = _without_small_labels(parts, min_count, dropped)
    side = {key.removeprefix("side_"): x for key, x in entry.items() if key.startswith("side_")}
    # Unlabelled texts of a held-out group, time or split must not be learned from.
    unlabelled = () if side else entry["unlabelled"]
    loaded = Loaded(name, parts, dropped, side, columns, notes=tuple(notes), unlabelled=unlabelled)
    reviewed = [reviews.Reviewed(*row) for row in entry["reviewed"]]
    return _with_review(loaded, reviewed, columns.style) if reviewed else loaded


def _read(name: str, paths: layout.Layout, config: ConfigDict, store: Store) -> Entry:
    """How labels are written shows only in the whole column, so a file may be read twice."""
    layout.check_size(name, sum(x.size for x in layout.files_of(paths)), limits.TRAINING_BYTES)
    data = config.data
    split_column = data.split_column or ("" if "all" in paths else "none")
    settings = file_pass.Settings(
        hints_of(config),
        side_columns.Named(data.group_column, split_column, data.time_column),
        asked_of(config),
        mask_column=config.deception.column,
        blocks=not config.deception.words,
        lenient=data.source in published.SOURCES,
        rationales=config.keywords.use_rationales,
    )
    entry = file_pass.read(paths, settings, store)
    if (style := Columns.restored(entry["columns"]).style) == settings.style:
        return entry
    again = file_pass.read(paths, settings._replace(style=style), store)
    return again | {key: entry[key] for key in ("columns", "decisions")}


def _with_review(loaded: Loaded, reviewed: list[reviews.Reviewed], style: LabelStyle) -> Loaded:
    if not (earlier := functools.reduce(operator.add, loaded.parts.values())):
        raise UserError(
            f"{loaded.name} has only rows that review picked, and those cannot score a model. Give "
            "the earlier data too, as in --data=old.csv --data=reviewed.xlsx."
        )
    group_column = loaded.side.get("group_column", "")
    review, notes, lost = reviews.resolved(reviewed, earlier, style, group_column)
    return loaded._replace(
        review=review, notes=(*loaded.notes, *notes), dropped=loaded.dropped | lost
    )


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
