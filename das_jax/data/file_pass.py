"""One pass over a data set's files, as an entry of the store."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from das_jax.data import (
    label_rows,
    label_styles,
    layout,
    masks,
    reviews,
    side_columns,
    spool,
    tables,
)
from das_jax.data.columns import Columns, find_columns
from das_jax.data.examples import Dropped, Example, read_examples
from das_jax.data.label_cells import LabelStyle
from das_jax.data.rows import LABEL_NAMES, Hints, Row, is_blank, plain
from das_jax.support import files, parallel
from das_jax.support.errors import UserError
from das_jax.support.store import Entry, Store

_TRAINING = ("all", "train")
_UNLABELLED_TEXTS = 5000


class Settings(NamedTuple):
    """All that decides how the files are read."""

    hints: Hints
    named: side_columns.Named
    asked: label_styles.Asked
    mask_column: str
    blocks: bool  # Whether to read .block files.
    lenient: bool  # Nobody can be asked to mend a published file, so broken rows are only counted.
    rationales: bool
    style: LabelStyle = LabelStyle()  # With the default, the pass finds the one that labels show.


def read(paths: layout.Layout, settings: Settings, store: Store) -> Entry:
    """Gives the examples of all parts end to end, and what `_Pass.parts` lists after them."""
    every = layout.files_of(paths)
    masked = filter(Path.is_file, (masks.block_file(file.path) for file in every))
    on_disk = sorted({*(file.on_disk for file in every), *masked})
    contents = {str(path): files.digest(path) for path in on_disk}
    names = {part: list(map(str, group)) for part, group in paths.items()}
    return store.under(contents, names, settings).entry("examples", _Pass(paths, settings).parts)


class _Pass:
    """Streams the examples, and collects beside them what is known only at the end."""

    def __init__(self, paths: layout.Layout, settings: Settings) -> None:
        self._paths, self._settings = paths, settings
        self._side, self._survey = side_columns.Collector(settings.named), label_styles.Survey()
        self._sizes = dict.fromkeys(paths, 0)
        self._first: Columns | None = None
        self._dropped: Dropped = {}
        self._notes: list[str] = []
        self._guessed: list[str] = []  # The parts whose label column has a name of its own.
        self._reviewed: list[reviews.Reviewed] = []
        self._unlabelled: list[str] = []

    def parts(self) -> Iterator[Entry]:
        """Yields the parts of the entry."""
        found = (
            example
            for part in self._paths
            for table in self._tables(part)
            for example in self._examples(part, table)
        )
        all_codes, all_keys = [], []
        for part in spool.written(parallel.shown(found, "Reading", "rows")):
            all_codes.append(part.get("codes", np.zeros(0, np.int32)))
            all_keys.append(part.get("keys", np.zeros(0, np.uint64)))
            yield part
        sizes, columns = [*self._sizes.values()], self._first
        assert columns
        codes, keys = (np.concatenate(x)[: sizes[0]] for x in (all_codes, all_keys))
        yield {f"side_{key}": value for key, value in self._side.chosen(codes).items()}
        self._survey.exhaustive = bool(columns.indicators) or plain(columns.label) == "cats"
        self._survey.repeated = label_rows.texts_with_several(keys, codes)
        style, decisions = label_styles.decided(self._survey, self._settings.asked)
        yield {
            "sizes": sizes,
            "columns": dataclasses.asdict(dataclasses.replace(columns, style=style)),
            "decisions": decisions,
            "dropped": self._dropped,
            "notes": self._notes,
            "guessed": self._guessed,
            "reviewed": self._reviewed,
            "unlabelled": self._unlabelled,
        }

    def _tables(self, part: str) -> Iterator[tables.Table]:
        """Reviews come last, since the other files say which columns to look for."""
        last = []
        for source in self._paths[part]:
            if (table := self._opened(source)).is_review:
                last.append(source)
            else:
                yield table
        yield from map(self._opened, last)

    def _opened(self, source: tables.Source) -> tables.Table:
        names = self._first.names if self._first else ()
        return tables.open_table(source, self._settings.hints._replace(trained=names))

    def _examples(self, part: str, table: tables.Table) -> Iterator[Example]:
        settings, left_out = self._settings, Dropped()
        own = _columns(table, self._first, may_lack_labels=part not in _TRAINING)
        first = self._first = self._first or own
        if plain(own.label) not in (plain(first.label), *LABEL_NAMES):
            self._guessed.append(part)
        self._side.open(table, own)
        rows = masks.masked_rows(table, own, settings.mask_column, settings.blocks)
        rows = _sound(rows, left_out) if settings.lenient else rows
        rows = reviews.set_aside(rows, own, self._side.group_columns, self._reviewed, left_out)
        rows = self._surveyed(rows, own, part) if settings.style == LabelStyle() else rows
        styled = dataclasses.replace(own, style=settings.style)
        hooks = self._side.add, functools.partial(self._keep_unlabelled, part)
        for example in read_examples(rows, styled, left_out, settings.rationales, *hooks):
            self._sizes[part] += 1
            yield example
        self._notes += table.finished[0].lines(left_out) + [f"  {own}"] * (own != first)
        for why, places in left_out.items():
            self._dropped.setdefault(why, []).extend(places)

    def _surveyed(self, rows: Iterable[Row], columns: Columns, part: str) -> Iterator[Row]:
        for row in rows:
            value = columns.label_cell(row)
            # A held-out split may have no labels at all, which says nothing about empty sets.
            if part in _TRAINING or not (is_blank(value) or value == []):
                self._survey.add(value, columns.text_of(row))
            yield row

    def _keep_unlabelled(self, part: str, text: str) -> None:
        if part in _TRAINING and len(self._unlabelled) < _UNLABELLED_TEXTS:
            self._unlabelled.append(text)


def _columns(table: tables.Table, first: Columns | None, may_lack_labels: bool) -> Columns:
    try:
        return find_columns(table, True, first)
    except UserError:
        if not may_lack_labels:
            raise
        return find_columns(table, False, first)


def _sound(rows: Iterable[Row], dropped: Dropped) -> Iterable[Row]:
    for row in rows:
        if row.fault:
            dropped.setdefault(row.fault, []).append(row.place)
        else:
            yield row
